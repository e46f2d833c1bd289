# One hidden layer.
_target_: hierfeat.TwoLayer
_schema_: hierfeat.settings.networks.TwoLayer
m1: 1024
