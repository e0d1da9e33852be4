"""The definitions in exact fractions, by brute force. They need the standard library alone."""
