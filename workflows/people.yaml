# The thesis's search for people in photos: HOG and a linear SVM on the 30% most salient windows.
#   msr-batch run --config workflows/people.yaml
sources: photos
detector: hog
out: people
scorer: msr
budget: 0.3
no_audit: true
format: [coco]
