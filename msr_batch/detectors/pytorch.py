"""What the back ends that run on PyTorch have in common."""

import importlib
from typing import Any


def extra(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ValueError(f"it needs {error.name}; install msr-batch with the extra [{name}]") from None


def choose_device(asked: str) -> str:
    import torch

    usable = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available, "cpu": lambda: True}
    if asked == "auto":
        return next(name for name, is_usable in usable.items() if is_usable())
    if not usable[asked]():
        raise ValueError(f"--device {asked}: PyTorch found no GPU that it can use")
    return asked


def use_one_core() -> None:
    """Dask already runs one task on each."""
    import torch

    torch.set_num_threads(1)
