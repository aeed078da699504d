"""The steps that learn from event logs, and find events in long recordings."""
