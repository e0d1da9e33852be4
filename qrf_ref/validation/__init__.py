"""Judging a fitted model on data: scores, calibration, tuning and validation by date."""
