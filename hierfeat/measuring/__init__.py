"""`hierfeat measure`: a loop that fits the store, proposes cells, and runs them as a sweep."""
