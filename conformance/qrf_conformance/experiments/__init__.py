"""The documents' experiments, rerun by `qrf-ref reproduce`. They need NumPy alone."""
