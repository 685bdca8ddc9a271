# GAT on the whole graph, on one rank or cut into parts.
model: gat
trainer: full_graph
dataset: cora               # a name, a file, a folder, or the output of `pgl-dist partition`
num_layers: 2
hidden_size: 64             # over all heads
heads: 8
dropout: 0.6
input_dropout: 1.0          # as a multiple of dropout
attention_dropout: 1.0      # likewise
learning_rate: 0.005
weight_decay: 0.0005
epoch: 300
eval_every: 1               # the best model by validation is kept
sampling_rate: 1.0          # with several ranks: the share of the boundary exchanged in an epoch
