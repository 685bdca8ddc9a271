# DeepWalk as a static Paddle program, sharded by columns over the ranks of fleetrun.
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
batch_size: 512             # walks in a step, over all ranks
sharding: columns           # or rows, replicated, or auto for the fastest that keeps the quality
engine: program             # fused takes the same steps faster
