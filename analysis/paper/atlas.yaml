# The entries of `hierfeat figures atlas` and `descent`. `Entry` in atlas.py says what each key means.
# `measure` chooses n and the seeds, and tunes each interval at each d, so nothing presumes an exponent.

shared:
  - &one_direction {target: single_index, data: gaussian}
  - &sgd {<<: *one_direction, trainer: online_sgd, trainer.start: typical, trainer.lr: "interval(1e-6,1)"}
  - &chain {<<: *sgd, trainer.simulate: chain, d: "interval(64,2048)"}
  - &smoothed {<<: *chain, trainer.smoothing: d**0.25}
  - &neuron {method: Online SGD, part: chains, metric: subspace_overlap, threshold: 0.5, seconds: 90}
  - &reuse {<<: *neuron, target: He3, threshold: 0.2}
  - &relu {<<: *chain, target.link: He3(z1), activation: relu, trainer.batch_size: 1, d: "interval(64,1024)"}
  - &stairs
    trainer: online_sgd
    target: staircase
    network: slim
    n_test: 2048
    trainer.batch_size: 32
    trainer.lr: interval(0.01,10)
    d: [16, 32, 64, 128]
  - &shallow {part: shallow, metric: test_mse, threshold: 0.3, seconds: 90}
  - &two_layers {<<: *shallow, method: Two-layer online SGD}
  - &product {target: multi_index, target.link: z1*z2, data: gaussian, n_test: 2048, d: [16, 24, 40, 64]}
  - &giant {trainer: giant_step, network: slim, n_test: 2048, trainer.lr: "interval(0.1,1000)", d: [16, 32, 64, 128]}
  - &deep {part: deep, theory: null, metric: test_mse, seconds: 540}
  - &beside {<<: *deep, method: Two layers, part: two_layers, seconds: 240}
  - &descent {d: [8, 16, 32], n_test: 4096, trainer.lr: "interval(0.001,0.03)"}
  - &two {<<: *descent, trainer: end_to_end, network: two_layer, network.m1: 512}
  - &hierarchy {part: hierarchy, metric: test_mse, threshold: 0.3, seconds: 120}
  - &paper {part: paper, target: Σ p⁴, metric: test_mse, threshold: 0.1, seconds: 350}
  - &quartic {target.power: 4, n_test: 8192, d: [8, 12, 16, 24, 32]}
  - &versus {<<: *paper, figure: descent, theory: null, precision: 0.15}
  - &trained {<<: *quartic, trainer: end_to_end, trainer.lr: "interval(0.001,0.03)"}

entries:
  sgd_1: {<<: *neuron, target: He1, theory: 1, settings: {<<: *chain, target.link: He1(z1)}}
  sgd_2: {<<: *neuron, target: He2, theory: 1, settings: {<<: *chain, target.link: He2(z1)}}
  sgd_3: {<<: *neuron, target: He3, theory: 2, seconds: 180, settings: {<<: *chain, target.link: He3(z1)}}
  sgd_4:
    {<<: *neuron, target: He4, theory: 3, seconds: 270, settings: {<<: *chain, target.link: He4(z1), d: "interval(16,256)"}}
  smoothed_1:
    {<<: *neuron, method: Smoothed SGD, target: He1, theory: 1, settings: {<<: *smoothed, target.link: He1(z1)}}
  smoothed_2:
    {<<: *neuron, method: Smoothed SGD, target: He2, theory: 1, settings: {<<: *smoothed, target.link: He2(z1)}}
  smoothed_3:
    {<<: *neuron, method: Smoothed SGD, target: He3, theory: 1.5, settings: {<<: *smoothed, target.link: He3(z1)}}
  smoothed_4:
    <<: *neuron
    method: Smoothed SGD
    target: He4
    theory: 2
    settings: {<<: *smoothed, target.link: He4(z1), d: "interval(16,512)"}
  twice: {<<: *reuse, method: "ReLU neuron, each batch twice", theory: 1, settings: {<<: *relu, trainer.uses: 2}}
  once: {<<: *reuse, method: "ReLU neuron, each batch once", theory: null, settings: *relu}
  spiked:
    <<: *neuron
    part: shallow
    method: SGD with a spike of size √d
    target: He3
    threshold: 0.8  # the spike alone gives an overlap of about 0.3
    former_threshold: 0.5
    seconds: 240
    theory: 2
    at_most: true
    settings:
      <<: *sgd
      target: spiked_index
      data: spiked
      data.spike: sqrt(d)
      n_test: 8192
      trainer.normalise: covariance
      trainer.batch_size: 1
      d: interval(16,256)

  leap_1: {<<: *two_layers, target: leap 1, theory: 1, settings: {<<: *stairs, target.link: z1+z1*z2+z1*z2*z3}}
  leap_2: {<<: *two_layers, target: leap 2, theory: 1, settings: {<<: *stairs, target.link: z1*z2}}
  leap_3: {<<: *two_layers, target: leap 3, theory: 2, settings: {<<: *stairs, target.link: z1*z2*z3}}

  learned_link:
    <<: *shallow
    method: Learned link
    target: z1·z2
    theory: 2
    at_most: true
    settings: {<<: *product, trainer: learned_link, trainer.lr: "interval(0.1,10)"}
  giant_linear:
    <<: *neuron
    part: shallow
    method: One giant step
    target: relu(z1)
    theory: 1
    settings: {<<: [*giant, *one_direction], target.link: relu(z1)}
  giant_second:
    <<: *shallow
    method: One giant step
    target: z1 + z1·z2
    theory: 2
    settings: {<<: [*giant, *product], target.link: z1+z1*z2}
  two_layer_step:
    <<: *shallow
    method: One step, new biases
    target: z1·z2
    theory: 2
    settings: {<<: *product, trainer: two_layer_step, network.m1: 256}
  langevin:
    {<<: *shallow, method: Mean-field Langevin, target: z1·z2, theory: 1, settings: {<<: *product, trainer: langevin}}
  rfm:
    <<: *shallow
    method: Recursive feature machine
    target: z1·z2
    theory: null
    settings: {<<: *product, trainer: rfm, d: [16, 32, 64, 128]}

  output_neuron:
    <<: *deep
    method: Safran and Lee
    target: ball
    threshold: 0.3
    # At d = 32 the threshold is its floor.
    settings: {<<: *descent, trainer: output_neuron, network.m1: 512, target: ball, data: heavy_tailed, d: [8, 12, 16, 24]}
  ball_two_layers:
    {<<: *beside, target: ball, threshold: 0.3, settings: {<<: *two, target: ball, data: heavy_tailed}}
  bottleneck:
    <<: *deep
    method: Ren, Zhou and Ge
    target: radial ReLU
    threshold: 0.1
    settings:
      {<<: *descent, trainer: bottleneck, target: radial_relu, data: heavy_tailed, d: [8, 12, 20, 32], trainer.lr: "interval(1e-4,0.01)"}
  radial_two_layers:
    <<: *beside
    target: radial ReLU
    threshold: 0.1
    settings: {<<: *two, target: radial_relu, data: heavy_tailed}
  residual:
    <<: *deep
    method: Allen-Zhu and Li
    target: p + 0.3·p³
    threshold: 0.09
    settings: {<<: *descent, trainer: residual, target: perturbed, target.alpha: 0.3, d: [8, 12, 20, 32]}
  perturbed_two_layers:
    {<<: *beside, target: p + 0.3·p³, threshold: 0.09, settings: {<<: *two, target: perturbed, target.alpha: 0.3}}

  single_feature:
    <<: *hierarchy
    method: Nichani, Damian and Lee
    target: p + p³/3
    theory: 4
    at_most: true
    settings: {trainer: single_feature, target: single_quadratic, network.m1: 128, network.m2: inf, n_test: 8192, d: [8, 12, 20, 32]}
  polynomial_feature:
    <<: *hierarchy
    method: Wang, Nichani and Lee
    target: one cubic feature
    threshold: 0.5  # near 0.3 the curve is almost level, as the target's tails are heavy
    former_threshold: 0.3
    seconds: 600
    theory: 3
    settings: {trainer: polynomial_feature, target: cubic, data: gaussian, network.m1: 128, network.m2: 2048, n_test: 8192, d: [6, 8, 11, 16]}
  many_features:
    <<: *hierarchy
    method: Spectral
    target: Σ p², with √d features
    theory: 2.5
    settings: {trainer: spectral, target.power: 2, target.features: random, target.r: sqrt(d), n_test: 4096, d: [16, 25, 36, 49, 64]}
  spectral:
    {<<: *hierarchy, method: Spectral, target: Σ p⁴, theory: 2, settings: {<<: *quartic, trainer: spectral, d: [16, 24, 32, 48, 64]}}
  refined:
    {<<: *paper, method: "Spectral, then Gauss-Newton", theory: 2, settings: {<<: *quartic, trainer: refined}}

  random_hierarchy:
    method: Convolutional network
    target: random hierarchy
    theory: 3
    metric: error_rate
    threshold: 0.1*(1-1/d)  # a tenth of a guess's
    part: known_laws
    seconds: 2040
    settings:
      trainer: end_to_end
      task: atlas_hierarchy.hierarchy
      trainer.model: atlas_hierarchy.Hierarchical
      trainer.weight_decay: 0
      d: [6, 8, 12, 16]
  quadratic_network:
    method: Quadratic network
    target: a teacher of its shape
    theory: 2
    metric: test_mse
    threshold: 0.05
    part: known_laws
    seconds: 650
    settings:
      trainer: end_to_end
      task: atlas_quadratic.quadratic
      trainer.model: atlas_quadratic.Quadratic
      trainer.lr: 0.1
      trainer.weight_decay: 0
      trainer.batch_size: 4096
      d: [12, 16, 24, 32, 48]

  # `hierfeat figures descent`
  ntk_predicted:
    {<<: *versus, method: NTK (predicted), theory: 8, seconds: 20, settings: {<<: *quartic, trainer: ntk_predicted}}
  random_features_predicted:
    <<: *versus
    method: Random features (predicted)
    theory: 8
    seconds: 20
    settings: {<<: *quartic, trainer: random_features_predicted}
  layerwise:
    <<: *versus
    part: layerwise
    method: Algorithm 1
    theory: 4
    at_most: true
    seconds: 1200
    settings: {<<: *quartic, trainer: layerwise, network.m1: inf, network.m2: inf, trainer.solver: cg, d: [8, 12, 16, 20, 24]}
  end_to_end:
    {<<: *versus, part: wide, method: "Three layers of width 256", seconds: 9000, settings: *trained}
  end_to_end_narrow:
    <<: *versus
    part: narrow
    method: Three layers of width 128
    seconds: 3600
    settings: {<<: *trained, network.m1: 128, network.m2: 128}
  two_layers:
    <<: *versus
    part: two_layers
    method: Two layers of width 1,024
    seconds: 600
    settings: {<<: *trained, network: two_layer}
