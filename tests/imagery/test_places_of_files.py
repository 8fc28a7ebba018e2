"""GeoZarr stores, plain web servers, and paths as Windows has them."""

import ntpath
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest
import zarr
from support.scenes import ground, scene_of, write

from msr_batch import storage
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.sources.remote import BlockCache


@pytest.mark.parametrize(("registration", "shift"), [("pixel", 0), ("node", 0.5)])
@pytest.mark.parametrize("array", ["", "/image"])
def test_a_geozarr_level_inherits_from_its_root(tmp_path, registration, shift, array):
    layout = [{"asset": str(n), "spatial:transform": [2**n, 0, 500, 0, -(2**n), 900]} for n in range(2)]
    attributes = {
        "multiscales": {"layout": layout},
        "proj:code": "EPSG:32631",
        "spatial:registration": registration,
    }
    root = zarr.create_group(tmp_path / "a.zarr", attributes=attributes)
    for level in range(2):
        root.create_array(f"{level}{array}", data=ground(200 >> level, 100 >> level))
    for path, size in ("", 1), ("/1", 2), (f"/1{array}", 2):
        georeference = scene_of(f"{tmp_path}/a.zarr{path}").header.georeference
        assert georeference.transform == (size, 0, 500 - shift * size, 0, -size, 900 + shift * size)
        assert "32631" in georeference.crs_wkt


@pytest.mark.parametrize("gives_length", [True, False])
def test_a_server_without_ranges_is_not_asked_for_the_file_for_each_block(tmp_path, gives_length):
    pixels, sent = ground(1400, 1400), []
    content = write(tmp_path / "a.tif", pixels).read_bytes()

    class Plain(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path == "/a.tif" else 404)
            if gives_length:
                self.send_header("Content-Length", len(content) * (self.path == "/a.tif"))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            if self.path == "/a.tif":
                sent.append(self.path)
                self.connection.sendall(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Plain) as server:
        server.handle_error = lambda *_: None  # a client that wants only the headers hangs up
        threading.Thread(target=server.serve_forever, daemon=True).start()
        scene = scene_of(f"http://127.0.0.1:{server.server_port}/a.tif")
        for _ in range(3):
            reader = Reader.open(scene, cache=BlockCache(tmp_path / "cache"))
            np.testing.assert_array_equal(reader.read_input(1, scene.bounds).pixels, pixels)
        server.shutdown()
    assert len(sent) <= 3


class WindowsPath(PureWindowsPath):
    def expanduser(self):
        return self

    def absolute(self):
        return WindowsPath(r"C:\work") / self


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(storage, "Path", WindowsPath)
    monkeypatch.setattr(storage, "os", SimpleNamespace(path=ntpath, sep="\\", fspath=os.fspath))


@pytest.mark.usefixtures("windows")
def test_a_windows_path_gets_slashes_so_that_its_parents_are_found():
    assert storage.absolute(r"data\a.zarr\image") == "C:/work/data/a.zarr/image"
    assert storage.absolute(r"\\server\share\a.tif") == "//server/share/a.tif"
    assert storage.absolute("file:///D:/data/a.tif") == "D:/data/a.tif"


@pytest.mark.usefixtures("windows")
@pytest.mark.parametrize(
    ("location", "name", "meant"),
    [
        (r"D:\data\item.json", "./B04.tif", "D:/data/B04.tif"),
        (r"lists\all.txt", r"..\tiles\a.tif", "tiles/a.tif"),
        ("all.txt", r"E:\a.tif", r"E:\a.tif"),
        ("s3://bucket/items/item.json", "../data/B04.tif", "s3://bucket/data/B04.tif"),
    ],
)
def test_relative_names_on_windows(location, name, meant):
    assert storage.beside(location, name) == meant
