# Good vectors in seconds: one short walk a node, then rounds of whitened smoothing.
model: deepwalk
dataset: BlogCatalog        # a name, an edge file or a folder
epoch: 1                    # walks from every node
walk_len: 24
win_size: auto              # all pairs of a walk, whose rows are fetched anyway
neg_num: 1
neg_weight: 0.4             # whitening does most of the negatives' work
neg_pool: 4
embed_size: 128
learning_rate: 0.3
init_range: 0.02
smooth_rounds: auto         # for plain tables: propagate=false epoch=40 learning_rate=0.05
