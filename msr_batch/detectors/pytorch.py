"""What the back ends that run on PyTorch have in common."""

import importlib
from typing import Any


def extra(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ValueError(f"it needs {error.name}; install msr-batch with the extra [{name}]") from None


def check_device(device: str) -> None:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise ValueError("--device cuda: PyTorch found no GPU that it can use")


def use_one_core() -> None:
    """Dask already runs one task on each."""
    import torch

    torch.set_num_threads(1)
