# Uniform on the sphere of radius sqrt(d).
_target_: hierfeat.Sphere
_schema_: hierfeat.settings.data.Sphere
