"""`hierfeat measure`: jobs that fit the runs so far, and choose their own next cells."""
