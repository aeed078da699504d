"""Reading a finished run: its tables, status, report and drawings."""
