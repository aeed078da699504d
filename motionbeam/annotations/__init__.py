"""Boxes and tubes, with a file or a folder for each format."""
