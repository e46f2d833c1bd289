"""From a table of runs to learning curves, and to an export."""
