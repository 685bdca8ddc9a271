# LINE: vectors from single edges, by first- and second-order proximity.
model: line
dataset: BlogCatalog        # a name, an edge file or a folder
order: both                 # or first, or second
epoch: 100                  # each draws walk_len / 2 edges for every node
walk_len: 40
neg_num: 5
embed_size: 128             # over both orders
learning_rate: 0.025
