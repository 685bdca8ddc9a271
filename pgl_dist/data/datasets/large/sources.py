"""Where the large datasets are published."""

from pathlib import Path

from pgl_dist.data.datasets.large.download import Mirror, Source, fetch
from pgl_dist.data.datasets.large.layouts import OGB, REDDIT, SAINT

_DGL = ("https://data.dgl.ai/dataset", "https://dgl-data.s3-accelerate.amazonaws.com/dataset")
_OGB = "snap.stanford.edu/ogb/data/nodeproppred"
_OLDER_REDDIT = Mirror(
    "https://s3.us-east-2.amazonaws.com/dgl.ai/dataset/reddit.zip",
    sha256="9a16353c28f8ddd07148fc5ac9b57b818d7911ea0fbe9052d66d49fc32b372bf",
)


def _at_dgl(file: str) -> tuple[Mirror, ...]:
    return tuple(Mirror(f"{host}/{file}") for host in _DGL)


def _at_ogb(file: str) -> tuple[Mirror, ...]:
    """OGB publishes the http address."""
    return tuple(Mirror(f"{scheme}://{_OGB}/{file}") for scheme in ("https", "http"))


SOURCES = {
    "reddit": Source(REDDIT, (*_at_dgl("reddit.zip"), _OLDER_REDDIT)),
    "ogbn-products": Source(OGB, _at_ogb("products.zip")),
    "ogbn-arxiv": Source(OGB, _at_ogb("arxiv.zip")),
    "yelp": Source(SAINT, _at_dgl("yelp.zip")),
}


def large_dataset(name: str) -> Path:
    """The dataset's folder in the data cache, downloaded on first use."""
    return fetch(name, SOURCES[name])
