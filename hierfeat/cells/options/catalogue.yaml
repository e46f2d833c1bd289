# `make generate` writes this file from the code.
metrics:
- {name: test_mse, meaning: 'The mean squared error, over the labels'' variance', label: test MSE, rising: false,
  needs: null}
- {name: test_mse_se, meaning: Its standard error over the test samples, label: '', rising: false, needs: null}
- {name: test_mae, meaning: The mean absolute error, label: test MAE, rising: false, needs: null}
- {name: zero_mse, meaning: The mean squared error of predicting 0 on the same samples, label: '', rising: false,
  needs: null}
- {name: subspace_overlap, meaning: The share of the true features that the last hidden layer's top r
    components explain, label: subspace overlap, rising: true, needs: null}
- {name: feature_energy, meaning: The share of that layer's variance that the true features explain, label: feature
    energy, rising: true, needs: null}
- name: validation_mse
  meaning: The mean squared error on held-out training samples, for tuning
  label: validation MSE
  rising: false
  needs: [validation, auto]
- {name: error_rate, meaning: The share of test rows that are put in a wrong class, label: error rate,
  rising: false, needs: null}
looks:
  bottleneck: {label: Mean-field bottleneck, colour: '#DDCC77', marker: '>', predicted: false, baseline: false}
  end_to_end: {label: End to end, colour: '#CC79A7', marker: D, predicted: false, baseline: false}
  giant_step: {label: One giant step, colour: '#999933', marker: P, predicted: false, baseline: false}
  langevin: {label: Mean-field Langevin, colour: '#44AA99', marker: v, predicted: false, baseline: false}
  layerwise: {label: Algorithm 1, colour: '#0072B2', marker: o, predicted: false, baseline: true}
  learned_link: {label: Learned link, colour: '#117733', marker: s, predicted: false, baseline: false}
  linearized: {label: Linearized network, colour: '#999933', marker: <, predicted: false, baseline: false}
  ntk: {label: NTK, colour: '#009E73', marker: ^, predicted: false, baseline: false}
  ntk_predicted: {label: NTK, colour: '#009E73', marker: +, predicted: true, baseline: false}
  online_sgd: {label: Online SGD, colour: '#AA4499', marker: o, predicted: false, baseline: false}
  output_neuron: {label: Output neuron, colour: '#88CCEE', marker: <, predicted: false, baseline: false}
  polynomial_feature: {label: Polynomial feature, colour: '#882255', marker: p, predicted: false, baseline: false}
  random_features: {label: Random features, colour: '#D55E00', marker: s, predicted: false, baseline: false}
  random_features_predicted: {label: Random features, colour: '#D55E00', marker: x, predicted: true, baseline: false}
  refined: {label: Refined, colour: '#000000', marker: X, predicted: false, baseline: false}
  residual: {label: Residual, colour: '#882255', marker: X, predicted: false, baseline: false}
  rfm: {label: Recursive feature machine, colour: '#332288', marker: p, predicted: false, baseline: false}
  single_feature: {label: Single feature, colour: '#56B4E9', marker: '>', predicted: false, baseline: false}
  spectral: {label: Spectral, colour: '#E69F00', marker: P, predicted: false, baseline: false}
  two_layer_step: {label: 'Two layers, one step', colour: '#332288', marker: h, predicted: false, baseline: false}
omitted:
  data=file: {classes: false, ignore: null}
  trainer=bottleneck:
    optimizer_args: &id001 {}
    loss: auto
    length: 1
  trainer=end_to_end:
    optimizer_args: *id001
    loss: auto
    length: 1
    model: null
    model_args: &id002 {}
  trainer=layerwise: {feature_steps: 1, pretraining: null}
  trainer=linearized:
    model: null
    model_args: *id002
  trainer=online_sgd: {simulate: full}
  trainer=output_neuron:
    optimizer_args: *id001
    loss: auto
    length: 1
  trainer=refined: {cg_steps: null}
  trainer=residual:
    optimizer_args: *id001
    loss: auto
    length: 1
