# The spectral start, then Gauss-Newton on the features. This is not the paper's algorithm.
_target_: hierfeat.trainers.Refined
_schema_: hierfeat.settings.spectral_trainers.RefinedSettings
r: target  # a number, target (told the target's) or auto (chosen on training data)
degree: target  # of the fitted link; likewise
max_iterations: 100
