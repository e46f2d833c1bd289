# Algorithm 1: one gradient step on W, new biases, then the last layer on fresh samples.
_target_: hierfeat.trainers.Layerwise
_schema_: hierfeat.trainers.Layerwise
feature_steps: 1  # Gradient steps on the first stage's batch. The paper takes one.
lambda1: auto  # The step's weight decay. auto is 1 / eta1.
epsilon: auto  # The initial W's variance. auto keeps sigma1 in its quadratic range.
remove_degree2: false  # Take the estimated degree-2 part out of the first stage's labels
transfer_power: null  # Train and test the second stage on this power sum of the features
transfer_link: null  # Or on this polynomial of them
pretraining: null  # The first stage's samples, such as d**4, if n is to count only the second's
eta1: auto  # The step's rate. auto gives pre-activations of root mean square 1.
n1: null  # The first stage's samples. null is the rest of n, or half.
n2: null  # The second's, such as min(n/2,16384). Given both, n is their sum.
solver: ridge  # How the last layer is trained. cg is ridge for many samples, at network.m1=inf.
lambda2: auto  # Its weight decay. auto chooses on the training data.
eta2: auto  # gd's rate. auto is 1 / the largest curvature.
T: 10000  # gd takes T - 1 steps
