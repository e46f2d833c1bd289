# Every layer trained, with early stopping.
defaults:
  - override /activation@_global_.activation: relu
  - override /network@_global_.network: narrow

_target_: hierfeat.trainers.EndToEnd
_schema_: hierfeat.settings.kernel_trainers.EndToEndSettings
optimizer: adamw  # or sgd, with momentum 0.9
scaling: standard  # or mup
lr: auto  # auto depends on the optimizer
weight_decay: auto  # likewise
batch_size: 128
max_steps: 20000
validation: 0.1  # the share of n that is held out
validate_every: 100  # steps
patience: 10  # validations without progress before the rate is cut
