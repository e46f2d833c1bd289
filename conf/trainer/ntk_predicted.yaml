# That kernel's test error, predicted from its spectrum with no training.
_target_: hierfeat.trainers.NtkPredicted
_schema_: hierfeat.settings.kernel_trainers.NtkPredictedSettings
kernel: ntk  # or nngp, polynomial, laplace
depth: 3  # weight layers
nonlinearity: relu  # or erf, abs
weight_std: 1.0
bias_std: 0.0
degree: 4  # polynomial: (1 + x.x' / d)^degree
bandwidth: 1.0  # laplace: exp(-|x - x'| / (bandwidth * sqrt(d)))
ridge: auto  # delta in (K + delta I)^-1; auto is the best one, and 0 is ridgeless
