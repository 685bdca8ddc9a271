# The best vectors we know how to make: more and longer walks, then whitened smoothing.
model: deepwalk
dataset: BlogCatalog        # a name, an edge file or a folder
epoch: 40                   # walks from every node
walk_len: 40
win_size: 5
neg_num: 2
neg_pool: 12
embed_size: 128
learning_rate: 0.05
init_range: 0.02
propagate: true             # false gives the plain tables
smooth_rounds: 10           # fewer rank links better, and more classify sparse graphs better
smooth_hops: 2              # well-trained rows need a short reach, on a graph of any size
