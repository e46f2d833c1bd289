# The top eigenvectors of the label-weighted moment, then a polynomial link.
_target_: hierfeat.trainers.Spectral
_schema_: hierfeat.settings.spectral_trainers.SpectralSettings
r: target  # a number, target (told the target's) or auto (chosen on training data)
degree: target  # of the fitted link; likewise
