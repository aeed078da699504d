# The flow stream with the paper's schedule. Train with it after ucf101-24.yaml or daly.yaml, which
# name the published figures of the two streams fused. Those have not been reproduced, and the
# paper's flow is Brox's, where this is Farnebäck's.
detector:
  stream: flow
training:
  decay_steps: [140000]
  steps: 200000
