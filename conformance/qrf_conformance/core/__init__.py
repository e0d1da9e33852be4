"""What every other package shares: faults, standards, plain models, kinds and clauses."""
