# The best vectors we know how to make: more and longer walks, then whitened smoothing.
model: deepwalk
dataset: BlogCatalog        # a name, an edge file or a folder
epoch: 40                   # walks from every node
walk_len: 40
win_size: 10                # a wide window classifies sparse graphs better
neg_num: 5
neg_pool: 24
embed_size: 128
learning_rate: 0.015        # a higher rate harms graphs whose linked nodes differ in kind
init_range: 0.02
smooth_rounds: 5            # propagate=false gives the plain tables
smooth_hops: 2              # well-trained rows need a short reach, on a graph of any size
