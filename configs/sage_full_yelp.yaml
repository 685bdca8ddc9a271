# BNS-GCN's GraphSAGE settings for Yelp, published for 3 ranks.
model: sage
trainer: full_graph
dataset: yelp
num_layers: 4
hidden_size: 512
norm: layer
dropout: 0.1
learning_rate: 0.001
epoch: 3000
eval_every: 10
preprocess: true
sampling_rate: 0.1
inductive: true
num_linear: 2
