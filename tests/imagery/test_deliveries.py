"""Imagery as vendors send it: a file for each band, metadata beside it, mixed folders and archives."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio.shutil
import xarray as xr
from mosaics import write_vrt
from support.scenes import TRANSFORM, ground, plant, same_boxes, scene_of, write

import msr_batch
from msr_batch import storage
from msr_batch.commands.saliency import write_maps
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.imagery.sources.left_out import LeftOut

BOX = (200, 100, 240, 120)
PIXELS = plant(ground(300, 200), [BOX], (250, 20, 20))
RED, GREEN, BLUE = np.moveaxis(PIXELS, 2, 0)
SENTINEL = "T31UDQ_20240501T105031"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(path, pixels=PIXELS, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return write(path, pixels, **options)


def seen(path, **options):
    scene = scene_of(path, **options)
    return Reader.open(scene).read_input(1, scene.bounds).pixels


def found(*given):
    left_out = LeftOut()
    return [source.name for source in find_sources(given, left_out=left_out)], left_out.counts()


@pytest.mark.parametrize(
    ("name", "bands", "date"),
    [
        (SENTINEL + "_{}_10m.tif", "B04 B03 B02 B08", "2024-05-01T10:50:31Z"),
        ("{}.tif", "B04 B03 B02 B08", None),
        ("LC08_L2SP_199026_20240501_20240511_02_T1_{}.TIF", "SR_B4 SR_B3 SR_B2 QA_PIXEL", "2024-05-01"),
        ("LE07_L1TP_199026_20020501_20200916_02_T1_{}.TIF", "B3 B2 B1 B6_VCID_1", "2002-05-01"),
        ("field_{}.tif", "red green blue nir", None),
    ],
)
def test_band_files_are_one_image_in_true_colour(name, bands, date):
    for band, pixels in zip(bands.split(), (RED, GREEN, BLUE, RED // 2), strict=True):
        put(f"in/{name.format(band)}", pixels)
    assert found("in") == ([f"in/{name.format(bands.split()[0])}"], {"unused band file": 1})
    assert (seen("in") == PIXELS).all() and find_sources(["in"])[0].date == date


def test_what_only_looks_like_band_files_stays_apart():
    for day in range(1, 4):
        put(f"dates/T31UDQ_2024050{day}T105031_B04_10m.tif", RED)
        put(f"cells/area_B{day}.tif", RED, transform=TRANSFORM * rasterio.Affine.translation(300 * day, 0))
        put(f"cars/car_{('red', 'green', 'blue')[day - 1]}.tif")
    assert [len(found(folder)[0]) for folder in ("dates", "cells", "cars")] == [3, 3, 3]
    assert (seen("dates", bands="B04")[..., 1] == RED).all()


def test_bands_of_an_unknown_sensor_are_not_guessed():
    for number, pixels in enumerate((BLUE, GREEN, RED), 2):
        put(f"in/scene_B{number}.tif", pixels)
    with pytest.raises(msr_batch.MsrBatchError, match=r"give --bands, from 1 \(b2\)"):
        seen("in")
    with pytest.raises(msr_batch.MsrBatchError, match="no band b9"):
        seen("in", bands="b9,b3,b2")
    assert (seen("in", bands="b4,b3,b2") == PIXELS).all() and (seen("in", bands="4,3,2") == PIXELS).all()


def test_a_safe_product_opens_as_a_folder_and_zipped_and_in_a_bucket(run):
    data, coarse = "in/S2A.SAFE/GRANULE/L2A/IMG_DATA", TRANSFORM * rasterio.Affine.scale(2)
    for band, pixels in ("B04", RED), ("B03", GREEN), ("B02", BLUE), ("TCI", PIXELS):
        put(f"{data}/R10m/{SENTINEL}_{band}_10m.tif", pixels)
    for band in ("B04", "B11", "SCL"):
        put(f"{data}/R20m/{SENTINEL}_{band}_20m.tif", np.full((100, 150), 77, np.uint8), transform=coarse)
    put("in/S2A.SAFE/GRANULE/L2A/QI_DATA/MSK_CLDPRB_20m.tif", RED)
    Path("in/S2A.SAFE/manifest.safe").write_text("<x/>")
    (
        shutil.make_archive("in/order", "zip", "in", "S2A.SAFE"),
        shutil.make_archive("order", "gztar", "in/S2A.SAFE"),
    )
    storage.filesystem("s3://").put("in", "s3://safe/in", recursive=True)
    for given in (
        "in",
        "in/**/*",
        "in/S2A.SAFE",
        "in/order.zip",
        "order.tar.gz",
        "s3://safe/in/S2A.SAFE",
        "s3://safe/in/order.zip",
    ):
        assert len(found(given)[0]) == 1 and (seen(given) == PIXELS).all()
    assert (seen("in", bands="swir16,red,b3") == np.dstack([np.full_like(RED, 77), RED, GREEN])).all()
    result = run("in/order.zip", format="chips")
    assert same_boxes(result, [BOX]) and "1 mask (in/order.zip/S2A.SAFE/" in str(result)
    assert result.report["left_out"] == {"mask": 1, "other file": 1, "unused band file": 4}


def test_a_maxar_imd_names_the_bands_of_each_tile():
    put("in/order_R1C2-01_P001.TIF", np.dstack([BLUE, GREEN, RED, RED // 2]))
    put("in/order-01_P001-BROWSE.JPG", driver="JPEG", tiled=None)
    groups = "".join(f"BEGIN_GROUP = BAND_{band}\nEND_GROUP = BAND_{band}\n" for band in "BGRN")
    Path("in/order-01_P001.IMD").write_text(f"{groups}firstLineTime = 2024-05-01T10:50:31.2Z;\nEND;\n")
    shutil.make_archive("order", "zip", "in")
    for given in ("in", "in/order_R1C2-01_P001.TIF", "order.zip"):
        assert [source.date for source in find_sources([given])] == ["2024-05-01T10:50:31Z"]
        assert (seen(given) == PIXELS).all() and (seen(given, bands="nir")[..., 0] == RED // 2).all()


@pytest.mark.parametrize(
    ("image", "sidecar", "content"),
    [
        (
            "IMG_PHR1A_MS_001_R1C1.TIF",
            "DIM_PHR1A_MS_001.XML",
            "<Band_Display_Order><RED_CHANNEL>B3</RED_CHANNEL><GREEN_CHANNEL>B2</GREEN_CHANNEL>"
            "<BLUE_CHANNEL>B1</BLUE_CHANNEL></Band_Display_Order>",
        ),
        (
            "IMAGERY.TIF",
            "METADATA.DIM",
            "".join(
                f"<Spectral_Band_Info><BAND_INDEX>{number}</BAND_INDEX>"
                f"<BAND_DESCRIPTION>{name}</BAND_DESCRIPTION></Spectral_Band_Info>"
                for number, name in [(2, "RED"), (1, "NIR"), (3, "GREEN")]
            ),
        ),
    ],
)
def test_dimap_names_the_bands(image, sidecar, content):
    put(image, np.dstack([BLUE, RED, GREEN]))
    Path(sidecar).write_text(
        f"<Dimap_Document>{content}<IMAGING_DATE>2024-05-01</IMAGING_DATE></Dimap_Document>"
    )
    assert (seen(image, bands="red,green,nir") == PIXELS).all() and find_sources([image])[
        0
    ].date == "2024-05-01"


def test_the_variables_of_a_dataset_are_bands():
    x, y = TRANSFORM * (np.arange(300) + 0.5, np.arange(300) + 0.5)
    bands = {name: (("y", "x"), band) for name, band in {"blue": BLUE, "green": GREEN, "red": RED}.items()}
    dataset = xr.Dataset(bands | {"spatial_ref": ((), 0, {"crs_wkt": "EPSG:32631"})}, {"x": x, "y": y[:200]})
    dataset.to_zarr("a.zarr", zarr_format=2, consolidated=False)
    for given in ("a.zarr", find_sources([dataset], out=os.path.realpath("out"))[0].location):
        assert (seen(given) == PIXELS).all() and "32631" in scene_of(given).header.georeference.crs_wkt


def test_a_folder_yields_every_raster_once_and_counts_the_rest():
    put("in/a.tif"), put("in/a_mask.tif", RED), put("in/a.tif.ovr"), put("in/part.tif"), put("in/more/e.tif")
    for name, driver in ("b.gpkg", "GPKG"), ("c", "ENVI"):
        rasterio.shutil.copy("in/a.tif", f"in/{name}", driver=driver)
    write_vrt(Path("in/d.vrt"), 300, 200, [("part.tif", (0, 0, 300, 200))], 3)
    (
        Path("in/licence").write_text("words"),
        Path("in/points.csv").write_text("x,y,z\n0,0,1\n1,0,1\n0,1,1\n1,1,1"),
    )
    counts = {"VRT part": 1, "mask": 1, "other file": 2, "subfolder": 1}
    assert found("in") == (["in/a.tif", "in/b.gpkg", "in/c", "in/d.vrt"], counts)
    assert found("in/*_mask.tif")[0] == ["in/a_mask.tif"]
    put("outer/inner/a.tif")
    with pytest.raises(msr_batch.MsrBatchError, match=r"has subfolders; .* 'outer/\*\*/\*'"):
        found("outer")


def test_an_ingested_store_and_a_saliency_map_are_no_further_scenes(client):
    put("in/a.tif"), put("other.tif", ground(300, 200))
    for scene, store in ("in/a.tif", "in/fast.zarr"), ("other.tif", "in/other.zarr"):
        msr_batch.ingest(scene, out=store, client=client, quiet=True)
    for kind in ("tif", "png", "zarr"):
        write_maps({"sources": "in/a.tif", "out": f"in/map.{kind}", "quiet": True}, client)
    assert found("in") == (["in/a.tif", "in/other.zarr"], {"ingested duplicate": 1, "saliency map": 3})


def test_a_file_name_in_latin_1(run):
    Path("in").mkdir()
    name = os.fsdecode(b"in/caf\xe9")
    try:
        Path(f"{name}.png").write_bytes(cv2.imencode(".png", PIXELS[..., ::-1])[1].tobytes())
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    Path(f"{name}.pgw").write_text("0.5\n0\n0\n-0.5\n500000.25\n4999999.75\n")
    assert scene_of("in").fingerprint == scene_of("in").fingerprint
    for given in ("in", f"{name}.png"):
        result = run(given, format="csv,chips")
        assert result.detections["source"].to_pylist() == ["in/café.png"]
        assert result.to_geodataframe().total_bounds[0] == 500_100
        assert json.loads(result.to_json())["scenes"][0]["source"] == "in/café.png"
