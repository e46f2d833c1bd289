"""One file of any format as a table, and its cells as numbers and labels."""
