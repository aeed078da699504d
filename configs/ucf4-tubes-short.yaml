# Four classes of UCF101-24 in a few minutes on one CPU core: the equal schedule of the comparisons
# in docs/detection-results.md. It is too short for a good detector, and holds nothing out.
detector:
  backbone: resnet18.a1_in1k
  input_size: 128
training:
  steps: 500
  learning_rate: 1.0e-3
  max_zoom_out: 2
  pairs_per_visit: 16
  validation_share: 0
linking:
  link_iou: 0.3
