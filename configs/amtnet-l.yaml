# The AMTnet-L baseline, whose anchors are cuboids. Train with it after ucf101-24.yaml or daly.yaml.
# Published (Singh, Saha and Cuzzolin, 2018), as two streams' video-mAP@0.5:0.95: 23.4 on UCF101-24,
# and 39.3 on trimmed DALY.
# This recipe has not been run on the data sets, so the results have not been reproduced.
transitions:
  cuboids: true
