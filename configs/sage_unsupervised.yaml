# GraphSAGE from the edges alone. If there are labels, a logistic regression scores the vectors.
model: sage
trainer: unsupervised
dataset: cora               # needs features: see features=
hidden_size: 128            # also the size of the embeddings
num_layers: 2
# fan_out: [10, 25]         # the default: neighbours drawn for each layer, input layer first
batch_size: 1024            # arcs in a step, over all ranks
neg_num: 1
epoch: 10
learning_rate: 0.003
weight_decay: 0.0
dropout: 0.5
eval_every: 1
