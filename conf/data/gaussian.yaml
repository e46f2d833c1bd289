# N(0, I + spike * u u^T), with u = (1, ..., 1) / sqrt(d).
_target_: hierfeat.Gaussian
_schema_: hierfeat.settings.data.Gaussian
spike: 0.0
