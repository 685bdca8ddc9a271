# GraphSAGE on ogbn-arxiv: OGB's baseline sizes, with BNS-GCN's boundary sampling.
model: sage
trainer: full_graph
dataset: ogbn-arxiv
num_layers: 3
hidden_size: 256
norm: batch
dropout: 0.5
learning_rate: 0.01
epoch: 500
eval_every: 10
preprocess: true
sampling_rate: 0.1
directed: false             # citations count both ways
