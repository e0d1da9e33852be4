"""The checks of each chapter. running/catalogue.py lists these modules."""
