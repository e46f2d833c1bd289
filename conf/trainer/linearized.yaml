# Kernel ridge regression with a finite network's empirical NTK.
defaults:
  - override /activation@_global_.activation: relu
  - override /network@_global_.network: narrow

_target_: hierfeat.trainers.Linearized
_schema_: hierfeat.settings.kernel_trainers.LinearizedSettings
bias_std: 0.0
ridge: auto  # delta in (K + delta I)^-1; auto chooses on training data, and 0 is ridgeless
memory_gb: 2.0  # solve directly within this, and by conjugate gradients beyond it
tolerance: 0.001  # their relative residual
max_iterations: 500
