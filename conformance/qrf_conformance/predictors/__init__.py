"""Judge an inference engine against the trees of the model that it was made from."""
