# The file's own labels: numbers or classes.
defaults:
  - override /data@_global_.data: file

_target_: hierfeat.targets.Labels
_schema_: hierfeat.targets.Labels
