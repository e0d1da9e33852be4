"""Checks and tools that several chapters use."""
