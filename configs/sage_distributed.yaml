# GraphSAGE on a graph that is cut into parts, as in DistDGL. Each rank loads only its own.
model: sage
trainer: sampled
layout: distributed
dataset: cora               # or a folder made by pgl-dist partition, with a part for each rank
hidden_size: 64
num_layers: 2
batch_size: 1000            # training nodes in a step, over all ranks
epoch: 100
learning_rate: 0.01
weight_decay: 5.0e-4
dropout: 0.5
eval_every: 5
# cache: 10%                # keeps the most wanted of the other ranks' feature rows here
