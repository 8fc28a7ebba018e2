"""A store that was copied in part must never read as empty ground."""

import numpy as np
import pytest
from support.scenes import ground, plant, same_boxes, scatter, write

import msr_batch


@pytest.mark.parametrize(
    ("lost", "options"), [("0/data/0.1.1", {}), ("2/data/0.0.0", {}), ("0/cover/1.0", {"nodata": 0})]
)
def test_an_ingested_store_that_lacks_a_chunk_is_refused_until_it_is_mended(
    run, client, tmp_path, lost, options
):
    boxes = scatter(1024, 1100, 30)
    pixels = np.hstack([plant(ground(1024, 1100), boxes), np.zeros((1100, 600, 3), np.uint8)])
    scene, store = write(tmp_path / "scene.tif", pixels, **options), tmp_path / "scene.zarr"
    msr_batch.ingest(scene, out=store, client=client)
    assert same_boxes(run(store), boxes)
    (store / lost).unlink()
    with pytest.raises(msr_batch.MsrBatchError, match=f"scene.zarr.*{lost} is missing"):
        run(store)
    msr_batch.ingest(scene, out=store, client=client)
    assert same_boxes(run(store), boxes)


def test_a_run_writes_again_what_its_own_store_lacks(run, tmp_path):
    boxes, out = scatter(4200, 4200, 60), tmp_path / "out"
    scene = write(tmp_path / "striped.tif", plant(ground(4200, 4200), boxes), tiled=False)
    run(scene, out=out, input_size=1024)
    chunks = sorted(out.glob("scenes.zarr/*/*/data/0.*"))
    for chunk in chunks[::2]:
        chunk.unlink()
    assert same_boxes(run(scene, out=out, input_size=2048), boxes) and all(each.exists() for each in chunks)
