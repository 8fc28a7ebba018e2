# Each night's new scenes, with the scorer that an earlier run fitted. The audit notices if it stops fitting.
#   msr-batch run --config workflows/nightly.yaml --out "nights/$(date +%F)"
sources: tonight.txt # one scene on each line
detector: model.onnx
profile: results/profile
out: nights/latest
recall: 0.95
skip_unreadable: true
quiet: true
format: [csv]
