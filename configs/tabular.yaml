# Residual GraphSAGE for a raw table of node features. For numeric targets, add task=regression.
model: sage
trainer: full_graph
dataset: cora               # see features=, labels= and split=
degree_features: true       # a mean over neighbours hides how many there are
normalize_features: false   # many columns of 0s and 1s are not word counts here
num_layers: 4
num_linear: 1               # three hops, and a plain output layer
hidden_size: 64
residual: true
norm: layer
dropout: 0.3
learning_rate: 0.01
epoch: 300
eval_every: 5
patience: 20                # evaluations
