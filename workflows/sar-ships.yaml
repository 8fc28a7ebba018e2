# Ships on open water in SAR amplitude or complex imagery. It needs no model.
#   msr-batch run --config workflows/sar-ships.yaml
sources: sar
detector: cfar
out: ships
bands: 1 # one polarisation
scorer: msr # search what stands out, which on water needs no learning
format: [geojson, chips]
