"""Many cells: planning, packing, launching and status."""
