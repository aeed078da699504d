"""CVAT's XML for video: reading its exports, and writing tubes for correction."""
