# A polynomial of cubic features, each a signed sum of He3(x_i).
_target_: hierfeat.targets.Cubic
_schema_: hierfeat.settings.targets.CubicSettings
link: z1+z1**2/4
r: auto  # as many features as the link names
