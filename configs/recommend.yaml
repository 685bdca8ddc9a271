# Recommendations from a log of users and items, tuned on edges held out of it.
model: recommend
# A log with a user and an item in each row:
#   dataset: ratings.csv
#   node_types: [user, item]
# To score the lists, add one of:
#   test_edges: test.csv
#   holdout: 0.2              # for the last edges in time, with holdout_by: time and time_column
epoch: 6                    # the most scalings by degree that are tried
patience: 2                 # scalings in a row that may gain under 1%
embed_size: 256             # singular vectors
