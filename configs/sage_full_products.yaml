# BNS-GCN's GraphSAGE settings for ogbn-products, published for 5 ranks.
model: sage
trainer: full_graph
dataset: ogbn-products
num_layers: 3
hidden_size: 128
norm: layer
dropout: 0.3
learning_rate: 0.003
epoch: 500
eval_every: 10
preprocess: true
sampling_rate: 0.1
