"""Say whether a bundle is right, and at which stage it goes wrong. No library is known here."""
