import json

import numpy as np
import pytest

from pgl_dist import UserError, load_graph

COUNTS = [
    ("blogcatalog", "", 10312, 333983, {"classes": 39, "multi_label": True}),
    ("blogcatalog/edges.csv", "", 10312, 333983, {}),
    ("blogcatalog_mat", "", 10312, 333983, {"classes": 39, "weighted": False}),
    ("pubmed", "", 19717, 44327, {"features": 500, "classes": 3}),
    ("cora_npz/cora.npz", "directed=true", 2708, 5429, {"features": 1433, "classes": 7}),
    ("amazon_photo", "", 7650, 119082, {"features": 745, "classes": 8}),
    ("facebook_pages/musae_facebook_edges.csv", "", 22470, 171002, {}),
    ("wikipedia_pos", "", 4777, 92517, {"classes": 40, "weighted": True}),
    ("bitcoin_otc", "directed=true weighted=false", 5881, 35592, {}),
    ("email_eu_core", "directed=true", 1005, 25571, {"classes": 42}),
    ("ca_astroph", "", 18772, 198110, {}),
    ("biogrid_all", "", 75550, 1316843, {}),
    ("cnr_2000", "directed=true", 325557, 3216152, {}),
    ("wn18rr/train.tsv.gz", "directed=true", 40559, 86726, {"weighted": False}),
    ("forms/wiki-Vote.txt", "directed=true", 7115, 103689, {}),
    ("forms/foodweb-baydry.konect", "", 128, 2137, {"directed": True, "weighted": True}),
    ("forms/chesapeake.mtx", "", 39, 170, {"weighted": False}),
    ("forms/karate.adjlist", "", 34, 78, {}),
    ("forms/football.gml", "label_column=value", 115, 613, {"classes": 12}),
    ("forms/quaker-edges.csv", "", 96, 162, {}),
    ("forms/quakers-network.graphml", "", 96, 162, {}),
]


@pytest.mark.parametrize(("name", "keys", "nodes", "edges", "more"), COUNTS, ids=lambda v: str(v))
def test_info_gives_the_published_counts(real_data, cli, name, keys, nodes, edges, more):
    code, output, errors = cli("info", real_data / name, *keys.split(), "--json")
    assert code == 0, errors
    facts = json.loads(output)
    assert {"nodes": nodes, "edges": edges, **more}.items() <= facts.items()


@pytest.mark.slow
def test_facebook_pages_loads_from_its_files_as_they_are(real_data):
    folder = real_data / "facebook_pages"
    graph = load_graph(folder)
    assert graph.labels.classes == ("company", "government", "politician", "tvshow")
    assert graph.labels.classes[graph.labels.values[2]] == "company"
    listed = json.loads((folder / "musae_facebook_features.json").read_text())["10772"]
    assert np.flatnonzero(graph.features[10772]).tolist() == sorted(listed)


def test_acm_needs_its_relations(real_data):
    folder = real_data / "acm_heco"
    with pytest.raises(UserError, match="relations"):
        load_graph(folder)
    relations = {"paper-author": "pa.txt", "paper-subject": "ps.txt"}
    graph = load_graph(
        folder, relations=relations, labels=folder / "labels.npy", label_type="paper"
    )
    assert np.bincount(graph.types.values).tolist() == [7167, 4019, 60]
    assert len(graph.labels.labelled_rows()) == 4019
