# Vectors and rules that complete triples. The job tunes itself on held-out ones.
model: complex              # or distmult, transe, rotate
# A file of `head, relation, tail` rows, or a folder with train, valid and test files:
#   dataset: triples.tsv
neg_pool: 512               # the negatives that a step's queries share
rules: true                 # counted rules, for the relations that gain by them
