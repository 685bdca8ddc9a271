# Link prediction with a GCN on the whole graph, scored beside common neighbours.
model: gcn
trainer: full_graph
task: link
dataset: cora
holdout: 0.1                # the share of the edges to test on; or set holdout=0 test_edges=FILE
normalize_features: false   # rows that sum to 1 are too faint beside the degrees
degree_features: true
num_layers: 3
num_linear: 1
hidden_size: 64             # also the size of the embeddings
residual: true
norm: batch                 # it removes what all nodes share, which would swamp a dot product
dropout: 0.1
learning_rate: 0.01
epoch: 200
eval_every: 5
patience: 10                # evaluations
