# A quadratic feature plus a small function of it: z1 + alpha * link(z1).
_target_: hierfeat.targets.Perturbed
_schema_: hierfeat.settings.targets.PerturbedSettings
link: z1**3
alpha: 0.1
features: blocks  # or random, rank_one, or a .npy file of shape (r, d, d)
