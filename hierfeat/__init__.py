"""Sample-complexity sweeps for hierarchical feature learning."""
