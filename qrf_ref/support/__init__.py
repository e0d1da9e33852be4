"""What serves `reference`: argument checks, batching and careful arithmetic."""
