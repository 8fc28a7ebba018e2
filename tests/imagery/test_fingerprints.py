"""A scene counts as unchanged only if all that it is made of is."""

import gzip
import tarfile
import zipfile
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from mosaics import write_vrt
from support.scenes import ground, plant, same_boxes, scatter, scene_of, write

from msr_batch import storage
from msr_batch.errors import MsrBatchError
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.sources.finding import find_sources


def mosaic(path, part):
    return write_vrt(path, 300, 200, [(str(part), (0, 0, 300, 200))], 3)


def zipped(leaf):
    with zipfile.ZipFile(leaf.with_name("a.zip"), "w") as archive:
        archive.write(leaf, "in/leaf.tif")
    return f"/vsizip/{leaf.parent}/a.zip/in/leaf.tif"


def gzipped(leaf):
    leaf.with_name("a.tif.gz").write_bytes(gzip.compress(leaf.read_bytes()))
    return f"/vsigzip/{leaf.parent}/a.tif.gz"


def tarred(leaf):
    with tarfile.open(leaf.with_name("a.tar"), "w") as archive:
        archive.add(leaf, "leaf.tif")
    return f"/vsitar/{{{leaf.parent}/a.tar}}/leaf.tif"


def in_a_bucket(leaf):
    files = storage.filesystem("s3://")
    files.makedirs("nested", exist_ok=True)
    mosaic(leaf.with_name("inner.vrt"), "leaf.tif"), mosaic(leaf.with_name("middle.vrt"), "inner.vrt")
    for name in ("leaf.tif", "inner.vrt", "middle.vrt"):
        storage.write_bytes(f"s3://nested/{name}", leaf.with_name(name).read_bytes())
    return "s3://nested/middle.vrt"


def once(path, part):
    return path if path.exists() else mosaic(path, part)


FORMS = {
    "nested": lambda leaf: once(leaf.with_name("b.vrt"), once(leaf.with_name("c.vrt"), "leaf.tif").name),
    "zip": zipped,
    "gzip": gzipped,
    "tar": tarred,
    "subdataset": lambda leaf: f"GTIFF_DIR:1:{leaf}",
    "s3": in_a_bucket,
}


@pytest.mark.parametrize("in_mosaic", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_a_fingerprint_follows_the_image_underneath(tmp_path, form, in_mosaic):
    def fingerprints(seed):
        name = str(FORMS[form](write(tmp_path / "leaf.tif", ground(300, 200, seed))))
        source = once(tmp_path / "outer.vrt", name.replace("s3://", "/vsis3/")) if in_mosaic else name
        return {scene_of(source).fingerprint for _ in range(2)}

    before, after = fingerprints(0), fingerprints(1)
    assert len(before) == len(after) == 1 and before != after


def test_a_lazy_array_is_known_by_its_content(run, tmp_path):
    stored = zarr.create_array(tmp_path / "a.zarr", shape=(400, 600, 3), dtype="u1")
    lazy = xr.DataArray(da.from_array(stored, name="always the same"))
    for boxes in (scatter(600, 400, 3), scatter(600, 400, 5, seed=1)):
        stored[:] = plant(ground(600, 400), boxes)
        assert same_boxes(run(lazy, out=tmp_path / "out"), boxes)


def test_a_chunk_lost_from_the_copy_of_an_array_is_an_error_and_is_written_again(tmp_path):
    pixels = np.hstack([ground(512, 300), np.zeros((300, 512, 3), np.uint8)])
    [source] = find_sources([pixels], out=str(tmp_path))
    scene = scene_of(source.location)
    Path(source.location, "image/0.0.0").unlink()
    with pytest.raises(MsrBatchError, match="missing"):
        Reader.open(scene).read_input(1, scene.bounds)
    find_sources([pixels], out=str(tmp_path))
    assert (Reader.open(scene).read_input(1, scene.bounds).pixels == pixels).all()
