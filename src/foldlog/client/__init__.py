"""The Python client. It is thin: the CLI and the HTTP service call these same methods."""
