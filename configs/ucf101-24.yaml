# TraMNet's RGB stream on UCF101-24 split 1, with the paper's network and schedule, at Δ = 1.
# Published (Singh, Saha and Cuzzolin, 2018), as video-mAP@0.5:0.95: 22.4 for this stream, and 23.9
# when fused with tramnet-flow.yaml's (79.0 at 0.2, 50.9 at 0.5).
# This recipe has not been run on the data set, so the results have not been reproduced.
# docs/detection.md has the commands, and the settings of the paper's other experiments.
detector:
  backbone: vgg16.tv_in1k
  input_size: 300
training:
  deltas: [1]
  optimiser: sgd
  batch_size: 16
  learning_rate: 5.0e-4
  decay_steps: [100000]
  steps: 180000
  weight_decay: 5.0e-4  # SSD's; the paper gives none
  background_share: 0
  validation_share: 0
  checkpoint_seconds: 600
detection:
  delta: 1
  trimming: "off"
