# Any polynomial of quadratic features z1, z2, ...
_target_: hierfeat.targets.PolynomialLink
_schema_: hierfeat.settings.targets.PolynomialSettings
link: z1**2+z2*z3
r: auto  # as many features as the link names
features: blocks  # or random, rank_one, or a .npy file of shape (r, d, d)
