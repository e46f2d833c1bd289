# The indicator of |x| <= radius, with |x| scaled to be near 1.
defaults:
  - override /data@_global_.data: gaussian

_target_: hierfeat.targets.Ball
_schema_: hierfeat.settings.targets.RadialSettings
radius: 1.0
