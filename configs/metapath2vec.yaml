# metapath2vec on a graph with node types, which `relations` or `node_types` gives.
model: metapath2vec
# One edge file for each relation:
#   relations: {paper-author: pa.txt, paper-venue: pv.txt}
# or one bipartite file:
#   dataset: ratings.csv
#   node_types: [user, item]
metapaths: null             # such as [paper-author-paper-venue-paper]; null takes each relation
epoch: 20                   # walks from every node of each metapath's first type
walk_len: 40
win_size: 5
neg_num: 5                  # of the target's type
embed_size: 128
learning_rate: 0.025
