"""Hydra config groups, found as `pkg://hierfeat.conf`."""
