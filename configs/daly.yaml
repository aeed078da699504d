# TraMNet's RGB stream on DALY, which has one to five key frames an action.
# Published (Singh, Saha and Cuzzolin, 2018), fused with tramnet-flow.yaml's stream: video-mAP of
# 13.4 at 0.2 and 4.6 at 0.5 on untrimmed videos; 64.2 at 0.5 and 41.4 at 0.5:0.95 on trimmed ones.
# This recipe has not been run on the data set, so the results have not been reproduced.
# The paper states one schedule, UCF101-24's, which is used here. For the trimmed figures, detect with
# --set detection.trimming=off and score with `evaluate-tubes --trimmed`.
detector:
  backbone: vgg16.tv_in1k
  input_size: 300
training:
  deltas: [3]  # of the pairs without action; key frames pair at their own distances
  optimiser: sgd
  batch_size: 16
  learning_rate: 5.0e-4
  decay_steps: [100000]
  steps: 180000
  weight_decay: 5.0e-4  # SSD's; the paper gives none
  validation_share: 0
  checkpoint_seconds: 600
detection:
  delta: 3
  trimming: "on"
