"""Which videos a job has, with their labels and splits."""
