"""Results to look at: overlays on video, and the HTML report."""
