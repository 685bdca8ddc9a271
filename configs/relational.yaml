# A GNN on related tables with times. `pgl-dist tables FOLDER` proposes its tables and targets.
trainer: relational
dataset: null               # the folder in which paths are looked for
tables: null                # NAME: {path: FILE, key: COLUMN, time: COLUMN, links: {COLUMN: TABLE}}
targets: null               # table, key, time, label, and the files train, valid and test
