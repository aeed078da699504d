# Four classes of UCF101-24, sized for an hour on two CPU cores. See docs/detection-results.md.
# On held-out training groups, 224 pixels beat more steps at 160 or 192 for the same cost.
detector:
  backbone: resnet18.a1_in1k
  input_size: 224
training:
  steps: 2000
  learning_rate: 1.0e-3
  max_zoom_out: 2
  pairs_per_visit: 16
linking:
  link_iou: 0.3
