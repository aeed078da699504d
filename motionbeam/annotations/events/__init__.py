"""Event logs, in each format."""
