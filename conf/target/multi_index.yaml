# A polynomial of the projections on r random orthogonal directions.
_target_: hierfeat.targets.MultiIndex
_schema_: hierfeat.settings.targets.IndexSettings
link: z1**2+z2**2+z1**3*z2/2
r: auto  # as many features as the link names
