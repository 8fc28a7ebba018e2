# An aerial survey in a bucket, searched by a cluster while the laptop is closed.
#   msr-batch submit --config workflows/aerial-on-s3.yaml
#   msr-batch status s3://my-results/survey
sources: s3://my-imagery/survey/*.tif
detector: model.onnx
out: s3://my-results/survey
scheduler: tcp://scheduler:8786
gsd: 0.5 # the resolution that the model was trained at
merge_scenes: true # report an object once, even if overlapping scenes both show it
skip_unreadable: true
format: [gpkg]
