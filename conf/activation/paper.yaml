# sigma1(t) = t^2 for |t| < 1, else 2|t| - 1, and sigma2 = Q2.
_target_: hierfeat.activations.Pair
_schema_: hierfeat.settings.networks.PairSettings
sigma1: smooth_abs  # outer: smooth_abs, relu, abs, gelu, tanh or erf
sigma2: gegenbauer  # inner: any of those, or the series below
coefficients: [0.0, 0.0, 1.0]  # c0, c1, c2, ... of sum c_k Q_k
remove_low_degrees: true  # remove Q0 and Q1 from a frozen inner layer
