# node2vec: DeepWalk on walks that remember their last step.
model: node2vec
dataset: BlogCatalog        # a name, an edge file or a folder
p: 0.25                     # below 1, walks turn back more often
q: 0.25                     # below 1, walks move outward; above 1, they stay near
epoch: 80                   # walks from every node
walk_len: 40
win_size: 10
neg_num: 5
embed_size: 128
learning_rate: 0.025
init_range: 0.01            # near gensim's 1 / 128; the default is slower to start learning
