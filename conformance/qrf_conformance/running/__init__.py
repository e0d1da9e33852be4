"""`qrf-ref check`: choose checks, run them on a port, and report."""
