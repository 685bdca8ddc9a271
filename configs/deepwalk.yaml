# DeepWalk with the settings of word2vec, on the fastest engine for the device.
model: deepwalk
dataset: BlogCatalog        # a name, an edge file or a folder
epoch: 80                   # walks from every node
walk_len: 40
win_size: 10
neg_num: 5
neg_sample_type: outdegree  # or average, or inbatch
embed_size: 128
optimizer: sgd              # or adagrad, or adam
learning_rate: 0.025
schedule: linear            # falls to zero
