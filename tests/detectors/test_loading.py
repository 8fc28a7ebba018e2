"""An ONNX model's kinds of input, its weights in other files, and the choice of a device."""

import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime
import pytest
from support.models import retype_input, write_convolutional, write_echo
from support.rows import as_rows
from support.scenes import SQUARES, ground, plant

import msr_batch
from msr_batch import storage
from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector

CANVAS = plant(ground(96, 64), np.array([[48, 16, 64, 32]]))[None]


def load(model, **options):
    return find_detector(str(model), DetectorOptions.parse(**{"input_size": (96, 64)} | options)).load()


def finds_the_square(detector):
    return [as_rows(found)[:, :4].round().tolist() for found in detector.detect(CANVAS, 0.5)] == [
        [[48, 16, 64, 32]]
    ]


@pytest.mark.parametrize(
    ("kind", "axes"), [("UINT8", "NHWC"), ("UINT8", "NCHW"), ("FLOAT", "NHWC"), ("FLOAT", "CHW")]
)
def test_each_kind_of_input_gets_its_pixels(tmp_path, kind, axes):
    detector = load(retype_input(write_convolutional(tmp_path / "model.onnx"), kind, axes))
    assert finds_the_square(detector) and detector.counted_ms() and detector.takes_raw == (kind == "FLOAT")
    if find_spec("openvino"):
        from msr_batch.detectors.low_precision import calibrate

        ranges = calibrate(detector.model, [detector.inputs_for(CANVAS[0])])
        assert finds_the_square(detector.fast_copy(detector.size_xy, ranges))


def test_uint8_pixels_are_reordered_but_never_scaled(tmp_path):
    model, canvas = (
        retype_input(write_echo(tmp_path / "model.onnx"), "UINT8", "NHWC"),
        np.uint8([255, 102, 51]),
    )
    [found] = load(model, input_size=64, channel_order="bgr").detect(np.tile(canvas, (1, 64, 64, 1)), 0.5)
    np.testing.assert_allclose(found["box"][0, :3], [20.2, 20.4, 41])
    with pytest.raises(msr_batch.MsrBatchError, match="leave out --pixel-scale"):
        load(model, input_size=64, mean=0.5)


@pytest.fixture
def split(tmp_path):
    """A model whose weights lie beside it, in a folder of their own."""
    model = onnx.load(write_convolutional(tmp_path / "whole.onnx"))
    (folder := tmp_path / "served").mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="my m.data", size_threshold=0)
    return folder


def test_weights_are_found_beside_a_model_on_disk_on_s3_and_on_the_web(split):
    files, bucket = storage.filesystem("s3://"), f"models-{uuid.uuid4().hex}"
    files.mkdir(bucket)
    files.put(str(split), f"{bucket}/served", recursive=True)
    whole = onnx.load(split / "m.onnx").SerializeToString()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=split)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for folder in (split, f"s3://{bucket}/served", f"http://127.0.0.1:{server.server_port}"):
            detector = load(f"{folder}/m.onnx")
            assert detector.model == whole and finds_the_square(detector)
        server.shutdown()


def test_weights_that_are_short_absent_or_elsewhere_are_refused(split):
    (data := split / "my m.data").write_bytes(data.read_bytes()[:-4])
    with pytest.raises(msr_batch.MsrBatchError, match="cut short"):
        load(split / "m.onnx")
    data.rename(split.parent / "m.data")
    with pytest.raises(msr_batch.MsrBatchError, match=r"in my m\.data, which is not beside it"):
        load(split / "m.onnx")
    (split / "m.onnx").write_bytes((split / "m.onnx").read_bytes().replace(b"my m.data", b"../m.data"))
    with pytest.raises(msr_batch.MsrBatchError, match="not in its own folder"):
        load(split / "m.onnx")


@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="there may be a GPU"
)
def test_auto_is_the_cpu_where_there_is_no_gpu(tmp_path):
    model = write_convolutional(tmp_path / "model.onnx")
    assert {load(each, device="auto").device for each in (model, SQUARES, "cfar")} == {"cpu"}
    with pytest.raises(msr_batch.MsrBatchError, match="mps is for PyTorch models"):
        load(model, device="mps")
