"""Users' paths, tables and pickles, read within limits."""
