"""`qrf-ref show`: a rule, the function that states it, and a worked example."""
