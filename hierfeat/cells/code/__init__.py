"""A user's own code: its digest, the files that it loads, and sending it to workers."""
