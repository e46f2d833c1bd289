# The paper's target: the sum of p_i^power over r quadratic features.
_target_: hierfeat.targets.PowerSum
_schema_: hierfeat.settings.targets.PowerSumSettings
power: 4
r: 3
features: blocks  # or random, rank_one, or a .npy file of shape (r, d, d)
