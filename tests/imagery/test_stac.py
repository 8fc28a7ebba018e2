"""STAC searches, catalogues and assets, against a local server."""

import json
import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support.scenes import ground, planted_scene, same_boxes, scene_of, write
from support.stac import item, sign_at, stac_server

from msr_batch import MsrBatchError
from msr_batch.config import SceneOptions
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.imagery.sources.left_out import LeftOut
from msr_batch.imagery.sources.stac.narrowing import Narrowing


@pytest.fixture
def api(tmp_path):
    with stac_server(tmp_path) as server:
        server.items = [item(f"i{n}", {"visual": {"href": f"{server.url}/{n}.tif"}}, n) for n in range(1, 6)]
        yield server


def saved(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return str(path)


def found(*sources, left_out=None, **settings):
    options = SceneOptions.parse(**settings)
    narrowing = Narrowing(options.aoi, options.dates)
    return [Path(each.location).stem for each in find_sources(sources, None, None, left_out, narrowing)]


def seen(path, **options):
    with closing(Reader.open(scene := scene_of(path, **options))) as reader:
        return reader.read(1, scene.bounds).pixels


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("path", ["", "/search?collections=c", "/collections/c", "/collections/c/items"])
def test_a_search_is_paged_to_the_end_and_narrowed(api, method, path):
    api.method, url = method, f"{api.url}/v1{path}"
    assert found(url) == list("12345")
    api.items[2]["bbox"], api.asked = (10, 45, 0, 11, 46, 900), []
    assert found(url, aoi="3,45.1,3.01,45.2", dates="2024-06-02/2024-06-04") == ["2", "4"]
    for asked in api.asked:
        assert asked["bbox"] in ("3.0,45.1,3.01,45.2", [3, 45.1, 3.01, 45.2])
        assert asked["datetime"] == "2024-06-02T00:00:00Z/2024-06-04T23:59:59.999999Z"
        assert ("collections" in asked) == ("?" in path)


def test_an_item_by_its_url_has_its_date(api):
    [source] = find_sources([f"{api.url}/v1/collections/c/items/i3"])
    assert (source.location, source.date) == (f"{api.url}/3.tif", "2024-06-03T10:30:00Z")


def test_a_saved_reply_goes_on_with_its_next_page(api, tmp_path):
    def reply(*others, **link):
        links = [{"rel": "next", "href": f"{api.url}/v1/search"} | link, *others]
        return saved(tmp_path / "reply.json", {"features": api.items[:2], "links": links})

    assert found(reply(href=f"{api.url}/v1/search?token=2")) == list("12345")
    assert found(reply(method="POST", body={"token": 2, "collections": ["c"]})) == list("12345")
    merged = {"method": "POST", "merge": True, "body": {"token": 2}}
    with pytest.raises(MsrBatchError, match="needs the search that was posted"):
        found(reply(**merged))
    api.method, own = "POST", {"rel": "self", "href": "search", "body": {"ids": ["x"]}}
    assert found(reply(own, **merged)) == list("12345") and api.asked[-1]["ids"] == ["x"]
    with pytest.raises(MsrBatchError, match="in a circle"):
        found(reply(href="reply.json"))


def test_a_page_that_fails_is_no_end_and_an_empty_reply_says_so(api, tmp_path):
    api.fails_at = 4
    with pytest.raises(MsrBatchError, match=r"answered 400.*stale") as error:
        found(f"{api.url}/v1/search?key=hunter2")
    assert "hunter2" not in str(error.value)
    api.items = []
    for source in (f"{api.url}/v1/search", saved(tmp_path / "none.json", {"features": []})):
        with pytest.raises(MsrBatchError, match=r"nothing to search.*1 empty STAC result"):
            found(source)


def test_a_static_catalogue_is_walked_and_filtered(api, tmp_path):
    def catalogue(path, relation, *hrefs):
        links = [{"rel": relation, "href": href} for href in hrefs]
        return saved(tmp_path / path, {"type": "Catalog", "links": links})

    for day, box in enumerate([(179, 0, -179, 1), (3, 45, 4, 46), (3, 45, 4, 46)], 1):
        saved(tmp_path / f"c/{day}.json", item("x", {"image": {"href": f"./{day}.tif"}}, day, box))
    catalogue("c/collection.json", "item", "1.json", "./2.json", "../c/3.json")
    root, left_out = catalogue("catalog.json", "child", "c/collection.json", "catalog.json"), LeftOut()
    assert [each.location for each in find_sources([root])] == [f"{tmp_path}/c/{n}.tif" for n in (1, 2, 3)]
    assert found(root, aoi="-179.5,0,-179.2,1") == ["1"]
    metres = "500100,4999900,500200,5000000,EPSG:32631"
    assert found(root, aoi=metres, dates=(None, date(2024, 6, 2)), left_out=left_out) == ["2"]
    assert sum(left_out.counts().values()) == 2 and found(root, dates="2024-06", aoi="0,0,9,9,px") == list(
        "123"
    )
    with pytest.raises(MsrBatchError, match="3 out-of-range STAC items"):
        found(root, dates="2023")
    (tmp_path / "c/2.json").unlink()
    assert [each.fault for each in find_sources([root])] == [None, "no such file or folder", None]


@pytest.mark.parametrize("dates", ["June", "2024-13", "2024/2023", "../..", "2022/2023/2024"])
def test_dates_that_are_none(dates):
    with pytest.raises(MsrBatchError, match="--dates"):
        SceneOptions.parse(dates=dates)


def test_dates_are_not_ignored_where_nothing_has_one(tmp_path):
    with pytest.raises(MsrBatchError, match="no source is one"):
        found(str(write(tmp_path / "a.tif", ground(64, 64))), dates="2024")


@pytest.mark.parametrize(
    "aside",
    [
        {"thumbnail": {"href": "a.png", "type": "image/png"}},
        {"a": {"href": "scene_preview.tif"}},
        {"a": {"href": "a.jpg", "title": "Quick look"}},
        {"a": {"href": "a.jpg"}, "b": {"href": "b.h5", "type": "application/x-hdf5", "roles": ["data"]}},
        {"a": {"href": "a.xml"}, "b": {"href": "b.tif", "roles": ["data-mask"]}},
    ],
)
def test_a_thumbnail_is_never_the_scene(tmp_path, aside):
    assert found(saved(tmp_path / "item.json", item("x", aside | {"z": {"href": "z.tif"}}))) == ["z"]
    with pytest.raises(MsrBatchError, match="it has no imagery"):
        scene_of(saved(tmp_path / "item.json", item("x", aside)))


def test_an_item_with_no_imagery_can_be_skipped(run, api, tmp_path):
    _, boxes = planted_scene(tmp_path / "1.tif", 300, 3)
    api.items[1:] = [item("bare", {})]
    with pytest.raises(MsrBatchError, match="search#bare: it has no imagery"):
        run(f"{api.url}/v1/search")
    result = run(f"{api.url}/v1/search", skip_unreadable=True, dates="2024", aoi="2.9,45,3.1,45.3")
    assert same_boxes(result, boxes)
    assert [scene["status"] for scene in result.report["scenes"]] == ["searched", "unreadable"]


@pytest.mark.parametrize("key", ["eo:bands", "bands"])
def test_the_bands_of_one_asset_by_name(tmp_path, key):
    pixels = np.dstack([ground(64, 64), np.tri(64, dtype=np.uint8) * 255])  # GDAL calls the fourth alpha
    write(tmp_path / "naip.tif", pixels)
    common = "common_name" if key == "eo:bands" else "eo:common_name"
    bands = [{"name": f"B{n}", common: name} for n, name in enumerate(["red", "green", "blue", "nir"], 1)]
    assets = {"image": {"href": "naip.tif", key: bands}, "other": {"href": "other.tif"}}
    path = saved(tmp_path / "item.json", item("x", assets))
    for asked, order in [(None, [0, 1, 2]), ("nir,red,green", [3, 0, 1]), ("B4,B3,red", [3, 2, 0])]:
        np.testing.assert_array_equal(seen(path, bands=asked, nodata="none"), pixels[..., order])


def test_a_coarser_asset_and_copies_in_jpeg_2000(tmp_path):
    pixels, coarse = ground(64, 64), rasterio.Affine(1, 0, 500_000, 0, -1, 5_000_000)
    write(tmp_path / "b04.tif", pixels[..., 0])
    write(tmp_path / "b11.tif", np.full((32, 32), 77, np.uint8), transform=coarse)
    assets = {
        f"{band}{ending}": {"href": f"{band}{ending}", "eo:bands": [{"name": band, "common_name": name}]}
        for ending in (".jp2", ".tif")
        for band, name in [("b04", "red"), ("b11", "swir16")]
    }
    picture = seen(saved(tmp_path / "item.json", item("x", assets)), bands="swir16,red,B04", nodata="none")
    assert (picture[..., 0] == 77).all() and (picture[..., 1:] == pixels[..., :1]).all()


@pytest.fixture
def private(api, tmp_path):
    sign_at(api.url)
    yield saved(tmp_path / "item.json", item("x", {"visual": {"href": f"{api.url}/private/a.tif"}}))
    sign_at("http://127.0.0.1:0")


def test_a_token_that_expires_while_a_file_is_open_is_renewed(api, private, tmp_path, monkeypatch):
    # This server ignores ranges, so the file would be kept and never asked for again.
    monkeypatch.setattr("msr_batch.imagery.sources.remote.RemoteFiles._keep", lambda *_: None)
    write(tmp_path / "a.tif", pixels := ground(600, 600))
    with closing(Reader.open(scene := scene_of(private))) as reader:
        api.expired = api.issued
        assert (reader.read(1, scene.bounds).pixels == pixels).all() and api.issued == 2
    assert scene_of(private).identity == scene.identity


def test_workers_sign_for_themselves_and_no_output_holds_a_token(run, client, api, private, tmp_path):
    _, boxes = planted_scene(tmp_path / "a.tif", 300, 3)
    client.run(sign_at, api.url)
    result = run(private, format="csv,chips")
    client.run(sign_at, "http://127.0.0.1:0")
    assert same_boxes(result, boxes) and api.issued > 1
    assert not [
        path for path in Path(result.out).rglob("*") if path.is_file() and b"hunter" in path.read_bytes()
    ]


def test_a_saved_token_that_has_expired_and_the_missing_extra(api, private, tmp_path, monkeypatch):
    write(tmp_path / "a.tif", pixels := ground(64, 64))
    api.issued = api.expired = 1
    with (
        monkeypatch.context() as patched,
        pytest.raises(MsrBatchError, match=r"msr-batch\[planetary-computer\]"),
    ):
        patched.setitem(sys.modules, "planetary_computer", None)
        scene_of(private)
    assert (seen(f"{api.url}/private/a.tif?se=1&sig=hunter1") == pixels).all()
