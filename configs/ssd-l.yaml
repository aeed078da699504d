# The SSD-L baseline, which sees single frames. Train with it after ucf101-24.yaml or daly.yaml.
# Published (Singh, Saha and Cuzzolin, 2018), as two streams' video-mAP@0.5:0.95: 21.7 on UCF101-24
# (20.6 with detection.trimming on), and 38.2 on trimmed DALY.
# This recipe has not been run on the data sets, so the results have not been reproduced.
detector:
  single_frames: true
detection:
  delta: 1
