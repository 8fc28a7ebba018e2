# Each night's new scenes, with what an earlier run learnt. If that no longer suits them, the run learns afresh.
#   msr-batch run --config workflows/nightly.yaml --out "nights/$(date +%F)"
sources: tonight.txt # one scene on each line
detector: model.onnx
profile: results/profile
out: nights/latest
recall: 0.95 # of what running every slice would find
skip_unreadable: true
quiet: true
format: [csv]
