# The best vectors we know how to make: a short window, then spectral propagation.
model: deepwalk
dataset: BlogCatalog        # a name, an edge file or a folder
epoch: 120                  # walks from every node
walk_len: 40
win_size: 5
neg_num: 5
embed_size: 128
learning_rate: 0.025
propagate: true
