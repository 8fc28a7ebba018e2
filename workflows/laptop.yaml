# One scene on this machine, with results that a GIS opens.
#   msr-batch run --config workflows/laptop.yaml
sources: scene.tif
detector: model.onnx
out: results
min_score: 0.5
format: [gpkg]
