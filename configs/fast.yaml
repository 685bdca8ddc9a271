# Good vectors in seconds: a few short walks, then rounds of whitened smoothing.
model: deepwalk
dataset: BlogCatalog        # a name, an edge file or a folder
epoch: 3                    # walks from every node
walk_len: 20
win_size: 5
neg_num: 1
neg_pool: 8
embed_size: 128
learning_rate: 0.2
init_range: 0.02
smooth_rounds: 6            # for plain tables: propagate=false epoch=40 learning_rate=0.05
