"""The engine: from typed text or live objects to checked cells, and how one cell is run."""
