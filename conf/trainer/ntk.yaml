# Kernel ridge regression with an infinite-width kernel.
_target_: hierfeat.trainers.Ntk
_schema_: hierfeat.settings.kernel_trainers.NtkSettings
kernel: ntk  # or nngp, polynomial, laplace
depth: 3  # weight layers
nonlinearity: relu  # or erf, abs
weight_std: 1.0
bias_std: 0.0
degree: 4  # polynomial: (1 + x.x' / d)^degree
bandwidth: 1.0  # laplace: exp(-|x - x'| / (bandwidth * sqrt(d)))
ridge: auto  # delta in (K + delta I)^-1; auto chooses on training data, and 0 is ridgeless
memory_gb: 2.0  # solve directly within this, and by conjugate gradients beyond it
tolerance: 0.001  # their relative residual
max_iterations: 500
