"""Temporal segmentation: from features in short bins of time to bouts."""
