"""The neural networks: TraMNet, with its training, and the person detector."""
