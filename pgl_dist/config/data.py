"""Keys that say where a graph comes from."""

from pgl_dist.config.keys import Keys, key


class DataKeys(Keys):
    dataset: str | None = key(None, "A dataset's name, a file or a folder.", path=True)
    directed: bool | None = key(
        None, "Follow edges one way only. Default: no, unless the format says so."
    )
    weighted: bool | None = key(
        None,
        "Use edge weights. Default: yes if a column is named as a weight, or if a file "
        "without a header has exactly three columns and the third is numeric.",
    )
    header: bool | None = key(
        None, "Whether the edge file's first row names its columns. Default: detected."
    )
    nodes: str | None = key(
        None, "A file of node ids, one a line, for nodes that may have no edges.", path=True
    )
    labels: str | None = key(
        None, "A file of `node, label` rows. A node may have several.", path=True
    )
