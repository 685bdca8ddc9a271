# BNS-GCN's GraphSAGE settings for Reddit, published for 2 ranks.
model: sage
trainer: full_graph
dataset: reddit
num_layers: 4
hidden_size: 256
norm: layer
dropout: 0.5
learning_rate: 0.01
epoch: 3000
eval_every: 10
preprocess: true
sampling_rate: 0.1
inductive: true
