"""Write one format."""

from msr_batch import storage
from msr_batch.detections import formats
from msr_batch.exports.annotated import write_annotated
from msr_batch.exports.chips import write_chips
from msr_batch.exports.chosen import Chosen
from msr_batch.exports.coco import write_coco, write_coco_results
from msr_batch.exports.cutting import Cutter, in_threads
from msr_batch.exports.yolo import write_yolo
from msr_batch.outputs.reopening import RunScenes

_LAYERS = {
    "parquet": formats.write_parquet,
    "geojson": formats.write_geojson,
    "gpkg": formats.write_geopackage,
    "csv": formats.write_csv,
}
_IN_PIXELS = {"coco": write_coco, "coco-results": write_coco_results}
_IMAGES = {"chips": write_chips, "yolo": write_yolo, "annotated": write_annotated}


def write_format(name: str, location: str, chosen: Chosen, cutter: Cutter = in_threads) -> None:
    if name in _IMAGES:
        _IMAGES[name](location, chosen, RunScenes(chosen.result), cutter)
        return
    with storage.writing(location) as path:
        if name in _LAYERS:
            _LAYERS[name](path, chosen.schema, chosen.batches(), chosen.layer.crs)
        else:
            _IN_PIXELS[name](path, chosen)
