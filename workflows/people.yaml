# People in photos, as in the thesis behind MSR: HOG and a linear SVM, on the 30% of windows that stand out most.
#   msr-batch run --config workflows/people.yaml
sources: photos
detector: hog
out: people
scorer: msr
budget: 0.3
no_audit: true # do not check what was missed
format: [coco]
