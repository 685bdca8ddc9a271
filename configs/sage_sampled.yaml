# GraphSAGE on sampled neighbourhoods. The model that validates best is kept and tested.
model: sage
trainer: sampled
dataset: cora               # needs features and labels: see features=, labels= and split=
hidden_size: 64
num_layers: 2
# fan_out: [10, 25]         # the default: neighbours drawn for each layer, input layer first
batch_size: 1000            # training nodes in a step, over all ranks
epoch: 100
learning_rate: 0.01
weight_decay: 5.0e-4
dropout: 0.5
eval_every: 5
