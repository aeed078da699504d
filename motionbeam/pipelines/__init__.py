"""The jobs, each a short composition of the public transforms. They are also the Python API."""
