"""From trajectories to labels: samples, codebooks, vectors, SVMs and the saved model."""
