"""Public Hypothesis strategies: small grids, rich in ties and zeros."""
