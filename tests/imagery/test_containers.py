"""Files that hold several images, and formats that say less than they should."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio.rpc import RPC
from support.scenes import TRANSFORM, ground, plant, same_boxes, scatter, write

import msr_batch
from msr_batch import storage
from msr_batch.config import SceneOptions
from msr_batch.grid import Rect
from msr_batch.imagery.describing import describe_all
from msr_batch.imagery.formats.gdal_raster import GdalRaster
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.imagery.sources.source import Source

PIXELS = plant(ground(300, 200), [(200, 100, 240, 120)], (250, 20, 20))


def scenes_of(path, **options):
    options = SceneOptions.parse(**options)
    sources = [path] if isinstance(path, Source) else find_sources([str(path)], options.bands)
    return describe_all(sources, options)[0]


def pixels_of(scene):
    return Reader.open(scene).read_input(1, scene.bounds).pixels


def save_pages(path, first, *others):
    first.save(path, save_all=True, append_images=others)
    return path


def test_every_page_is_searched_but_no_thumbnail_or_pyramid_page(run, tmp_path):
    boxes = [scatter(600 // n, 400 // n, 3, seed=n) for n in (1, 2)]
    large, small = (Image.fromarray(plant(ground(600 // n, 400 // n, n), boxes[n - 1])) for n in (1, 2))
    pages = large.resize((64, 64)), large, large.resize((300, 200), Image.NEAREST), small
    result = run(save_pages(tmp_path / "pages.tif", *pages), format="chips")
    assert same_boxes(result, np.vstack(boxes))
    assert [scene["source"][-11:] for scene in result.report["scenes"]] == ["pages.tif#1", "pages.tif#2"]
    [scene] = scenes_of(save_pages(tmp_path / "one.tif", large, large.reduce(2), large.reduce(8)))
    assert scene.source.parts == (str(tmp_path / "one.tif"),)


def test_pages_in_a_bucket(tmp_path):
    pages = [ground(300, 200, seed) for seed in range(2)]
    path = save_pages(tmp_path / "a.tif", *map(Image.fromarray, pages))
    storage.filesystem("s3://").mkdir("pages")
    storage.write_bytes("s3://pages/a.tif", path.read_bytes())
    np.testing.assert_array_equal(list(map(pixels_of, scenes_of("s3://pages/a.tif"))), pages)


def test_every_segment_of_a_nitf_and_every_table_of_a_geopackage(tmp_path):
    images = [ground(300, 200, seed) for seed in range(2)]
    for number, pixels in enumerate(images):
        plain, more = write(tmp_path / "plain.tif", pixels), {"APPEND_SUBDATASET": "YES"} if number else {}
        rasterio.shutil.copy(plain, tmp_path / "a.ntf", driver="NITF", **more or {"NUMI": 2})
        rasterio.shutil.copy(
            plain, tmp_path / "a.gpkg", driver="GPKG", RASTER_TABLE=f"t{number}", TILE_FORMAT="PNG", **more
        )
    for name in ("a.ntf", "a.gpkg"):
        np.testing.assert_array_equal(list(map(pixels_of, scenes_of(tmp_path / name))), images)


def test_netcdf_variables_are_bands(tmp_path):
    rasterio.shutil.copy(write(tmp_path / "a.tif", PIXELS), tmp_path / "a.nc", driver="netCDF")
    for bands, order in ({}, [0, 1, 2]), ({"bands": "Band3,Band1,Band2"}, [2, 0, 1]):
        [scene] = scenes_of(tmp_path / "a.nc", **bands)
        np.testing.assert_array_equal(pixels_of(scene), PIXELS[..., order])
    with pytest.raises(msr_batch.MsrBatchError, match=r"no band nir; .* 3 \(band3\)"):
        scenes_of(tmp_path / "a.nc", bands="nir,band1,band2")


def test_a_catalogue_names_the_bands_of_one_file(tmp_path):
    path = write(tmp_path / "naip.tif", np.dstack([PIXELS, np.full((200, 300), 255, np.uint8)]))
    source = Source("naip", (str(path),), ("red", "green", "blue", "nir"))
    pixels = pixels_of(scenes_of(source, bands="nir,red,green")[0])
    assert (pixels[..., 0] == 255).all() and (pixels[..., 1:] == PIXELS[..., :2]).all()


def test_a_coarser_band_is_interpolated_and_one_from_elsewhere_is_refused(tmp_path):
    ramp = np.tile(np.arange(50, dtype=np.uint8) * 4 + 2, (30, 1))
    coarse = str(write(tmp_path / "coarse.tif", ramp, transform=TRANSFORM * rasterio.Affine.scale(4)))
    fine = str(write(tmp_path / "fine.tif", PIXELS[:120, :200, 0]))
    source = Source("both", (coarse, fine, fine), ("red", "green", "blue"))
    pixels = pixels_of(scenes_of(source)[0])
    np.testing.assert_allclose(pixels[60, 2:-2, 0], np.arange(2, 198) + 0.5, atol=0.5)
    assert (pixels[..., 1] == PIXELS[:120, :200, 0]).all()
    write(coarse, ramp, transform=TRANSFORM * rasterio.Affine(4, 0, 4, 0, 4, 0))
    with pytest.raises(msr_batch.MsrBatchError, match="do not cover the same ground"):
        scenes_of(source)


def test_both_polarisations_of_a_radar_scene_are_seen(tmp_path):
    with rasterio.open(write(tmp_path / "dual.tif", PIXELS[..., :2]), "r+") as file:
        file.descriptions, file.colorinterp = ["VH", "VV"], [rasterio.enums.ColorInterp.undefined] * 2
    np.testing.assert_array_equal(pixels_of(scenes_of(tmp_path / "dual.tif")[0]), PIXELS[..., [1, 0, 1]])


def test_a_jpeg_cog_may_have_deflate_overviews(tmp_path):
    options = {"compress": "jpeg", "overview_compress": "deflate", "blocksize": 128}
    rasterio.shutil.copy(
        write(tmp_path / "a.tif", ground(600, 600)), tmp_path / "b.tif", driver="COG", **options
    )
    with rasterio.open(tmp_path / "b.tif", overview_level=0) as file:
        expected = file.read().transpose(1, 2, 0)
    read = GdalRaster(str(tmp_path / "b.tif")).read(1, Rect(0, 0, 300, 300), (0, 1, 2))
    np.testing.assert_array_equal(read.pixels, expected)


def test_a_nitfs_rpcs_count_for_more_than_its_corners(tmp_path):
    one, across, down = np.zeros((3, 20))
    one[0], across[[1, 3]], down[2] = 1, (1, 0.1), -1
    rpcs = RPC(0, 500, 45, 0.001, one, down, 100, 100, 3, 0.001, one, across, 150, 150, 1, 1)
    corners = {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-5, 0, 2.998, 0, -1e-5, 45.001)}
    rasterio.shutil.copy(
        write(tmp_path / "a.tif", PIXELS, rpcs=rpcs, **corners), tmp_path / "a.ntf", driver="NITF"
    )
    for height, east in (0, 3), (500, 2.9999):
        georeference = scenes_of(tmp_path / "a.ntf", height=height)[0].header.georeference
        np.testing.assert_allclose(np.ravel(georeference.to_map([150.5], [100.5])), (east, 45), atol=1e-6)
