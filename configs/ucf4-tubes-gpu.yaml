# Four classes of UCF101-24 with ResNet-18, in a few minutes on a GPU. docs/detection-results.md
# has the figures. The values were chosen on held-out training groups.
detector:
  backbone: resnet18.a1_in1k
  input_size: 300
training:
  steps: 5000
  learning_rate: 1.0e-3
  max_zoom_out: 2
  pairs_per_visit: 16
linking:
  link_iou: 0.3
  faint_ratio: 0.4
