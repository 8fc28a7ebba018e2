"""onnxruntime, as the detector and the tuned scorer both use it."""

import onnxruntime

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def session(model: bytes, device: str = "cpu") -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Dask already runs one task on each core
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    onnxruntime.disable_telemetry_events()
    if device == "cpu":
        return onnxruntime.InferenceSession(model, options, providers=[_CPU])
    if _CUDA not in onnxruntime.get_available_providers():
        raise ValueError("--device cuda needs a GPU, and onnxruntime-gpu in the place of onnxruntime")
    onnxruntime.preload_dlls()
    loaded = onnxruntime.InferenceSession(model, options, providers=[_CUDA, _CPU])
    if _CUDA not in loaded.get_providers():  # onnxruntime would go on with the CPU
        raise ValueError("--device cuda: onnxruntime found no GPU that it can use")
    loaded.disable_fallback()
    return loaded
