# Transformed-UCF101-24. Train with it after ucf101-24.yaml; the model then pads its test videos too.
# Published (Singh, Saha and Cuzzolin, 2018), as the RGB stream's video-mAP@0.5:0.95: 20.5 for
# TraMNet, and 19.3 for amtnet-l.yaml.
# This recipe has not been run on the data set, so the results have not been reproduced.
training:
  padding: [32, 20]
detection:
  padding: [32, 20]
