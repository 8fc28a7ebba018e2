"""No key or password reaches a result or a message, in any form of location."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest
from mosaics import write_vrt
from support.scenes import DETECTORS, planted_scene, same_boxes

import msr_batch
from msr_batch.locations import as_shown, shown


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("https://h/a.tif?filename*=UTF-8''a.tif&sig=S", "https://h/a.tif"),
        ('https://h/my a.tif?name="a b.tif"&sig=S', "https://h/my a.tif"),
        ("https://me:p@ss@h:8080/a@2x.png", "https://h:8080/a@2x.png"),
        ("s3://key:se/cr+et@bucket/a.tif", "s3://bucket/a.tif"),
        ("az://box/a.tif?sv=1&sig=S", "az://box/a.tif"),
        ("/vsicurl/ftp://user:pw@h/a.tif", "/vsicurl/ftp://h/a.tif"),
        ("/vsicurl?url=https%3A%2F%2Fh%2Fa.tif%3Fsig%3DS", "/vsicurl/https://h/a.tif"),
        ("/vsicurl?header.Authorization=Bearer S&url=https://h/a.tif&cookie=S", "/vsicurl/https://h/a.tif"),
        ("/vsizip/{/vsicurl/https://h/a.zip?sig=S}/b.tif", "/vsizip/{/vsicurl/https://h/a.zip}/b.tif"),
        ('NETCDF:"/vsicurl/https://h/a.nc?sig=S":red', 'NETCDF:"/vsicurl/https://h/a.nc":red'),
        (r"PG:dbname=gis password='a \' b' table=t", "PG:dbname=gis table=t"),
        ("PG:password=a,b dbname=gis", "PG: dbname=gis"),
        ("PG:postgresql://me:pw@h/gis", "PG:postgresql://h/gis"),
        ("georaster:me/pw@db,t", "georaster:@db,t"),
        *[(same, same) for same in ("s3://b/tile?.tif", "s3://b/a@2x.png", "http why?.tif", "C:\\key=1.tif")],
    ],
)
def test_the_name_that_is_shown(location, name):
    assert shown(location) == name


def test_what_a_library_says_of_a_url_that_we_never_saw():
    said = "`/vsicurl/https://me:pw@h/a.tif?name=UTF-8''a&sig=S' not recognized"
    assert as_shown(said) == "`/vsicurl/https://h/a.tif' not recognized"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_no_output_holds_a_secret(run, host, tmp_path):
    _, boxes = planted_scene(tmp_path / "a.tif", 300, 3)
    (tmp_path / "mine.py").write_bytes(DETECTORS.read_bytes())
    query = "?filename*=UTF-8''a.tif&sig=hunter2"
    detector = f"http://{host}/mine.py{query}:squares"
    result = run(f"http://me:hunter2@{host}/a.tif{query}", detector=detector, format="csv,coco,gpkg,chips")
    assert same_boxes(result, boxes) and set(result.detections["source"].to_pylist()) == {
        f"http://{host}/a.tif"
    }
    files = [path for path in Path(result.out).rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("setting", ["sources", "detector", "aoi", "profile", "config"])
def test_no_error_holds_a_secret(run, host, tmp_path, setting):
    scene, _ = planted_scene(tmp_path / "a.tif", 300, 3)
    for location in (
        f"http://{host}/gone.onnx?name=UTF-8''a b&sig=hunter2",
        "s3://key:hunter2/hunter2@bucket/a.onnx",
        f"/vsimem/gone/{{/vsicurl?header.Authorization=Bearer hunter2&url={quote(f'http://{host}/a')}}}",
        "NOSUCHDRIVER:dbname=gis password='my hunter2'",
    ):
        with pytest.raises(msr_batch.MsrBatchError) as error:
            run(**{"sources": scene, setting: location})
        assert "hunter2" not in str(error.value)


def test_nor_one_about_a_url_that_a_file_names(run, s3, tmp_path):
    write_vrt(
        tmp_path / "a.vrt", 300, 300, [(f"/vsimem/{s3}/gone/a.tif?a=''b+sig=hunter2", (0, 0, 300, 300))]
    )
    (tmp_path / "list.txt").write_text(f"{s3}/gone/a.json?a=' sig=hunter2")
    for source in ("a.vrt", "list.txt"):
        with pytest.raises(msr_batch.MsrBatchError, match="cannot open") as error:
            run(tmp_path / source)
        assert "hunter2" not in str(error.value)
