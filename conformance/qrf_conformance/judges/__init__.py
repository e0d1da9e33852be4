"""Public assertions that raise `Fault` on a wrong answer. They need NumPy alone."""
