"""onnxruntime, as the detector and the tuned scorer both use it."""

import onnxruntime


def session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Dask already runs one task on each core
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
