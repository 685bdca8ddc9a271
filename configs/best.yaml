# The best vectors we know how to make: long windows at a low rate, then whitened smoothing.
model: deepwalk
dataset: BlogCatalog        # a name, an edge file or a folder
epoch: 10                   # walks from every node
walk_len: 40
win_size: 25                # a wide window classifies sparse graphs better
neg_num: 3
neg_pool: 16
embed_size: 128
learning_rate: 0.022        # a higher rate harms graphs whose linked nodes differ in kind
init_range: 0.02
smooth_rounds: 7            # for plain tables, take the recipe deepwalk
