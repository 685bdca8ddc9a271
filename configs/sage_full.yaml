# GraphSAGE on the whole graph, on one rank or cut into parts.
model: sage
trainer: full_graph
dataset: cora               # a name, a file, a folder, or the output of `pgl-dist partition`
num_layers: 2
hidden_size: 64
dropout: 0.5
input_dropout: 1.0          # as a multiple of dropout
learning_rate: 0.01
weight_decay: 0.0005
epoch: 200
eval_every: 1               # the best model by validation is kept
sampling_rate: 1.0          # with several ranks: the share of the boundary exchanged in an epoch
