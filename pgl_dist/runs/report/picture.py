"""A 2-D picture of a sample of the vectors, coloured by label."""

from html import escape

import numpy as np
from threadpoolctl import threadpool_limits

from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.runs.report.markup import COLOURS, GREY, LIGHT_GREY, legend, note
from pgl_dist.storage.vector_file import VectorFile

MOST_NODES = 2000
_FEWEST_FOR_TSNE = 50
_SIZE, _MARGIN = np.array([800, 600]), 14


def picture(ids: NodeIds, vectors: VectorFile, labels: Labels | None) -> str:
    labels = None if labels and labels.numeric else labels
    rows = _sample(len(ids), labels)
    sample = np.vstack([vectors.read(slice(row, row + 1)) for row in rows.tolist()])
    points, method = _project(sample)
    names = list(ids.take(rows))
    tints, key = [COLOURS[0]] * len(rows), ""
    share = "all" if len(rows) == len(ids) else f"a random {len(rows):,} of the"
    text = f"{method} of {share} {len(ids):,} vectors, each scaled to length 1."
    if labels is not None and labels.classes:
        members = labels.indicators(rows)
        tints, key = _colour_by_label(members, labels.classes)
        for point, own in enumerate(members):
            if own.any():
                names[point] += f": {', '.join(labels.classes[c] for c in np.flatnonzero(own))}"
        if len(rows) < len(ids):
            text += " Labelled nodes are chosen first."
        if labels.multi_label:
            text += " A node with several labels has the colour of its most common one."
    radius = 3 if len(rows) > 300 else 6
    # Grey goes underneath, and the rest in an order that lets no class cover another.
    order = np.random.default_rng(0).permutation(len(rows)).tolist()
    order.sort(key=lambda point: tints[point] not in (GREY, LIGHT_GREY))
    places = _fit(points)
    circles = "".join(
        f'<circle cx="{places[point, 0]:.1f}" cy="{places[point, 1]:.1f}" r="{radius}" '
        f'fill="{tints[point]}"><title>{escape(names[point])}</title></circle>\n'
        for point in order
    )
    svg = f'<svg viewBox="0 0 {_SIZE[0]} {_SIZE[1]}" role="img" aria-label="The vectors in 2-D">'
    text += " Rest the pointer on a node to see its id."
    return f'<div class="picture">{svg}\n{circles}</svg>{key}</div>{note(text)}'


def _sample(count: int, labels: Labels | None) -> np.ndarray:
    random = np.random.default_rng(0)
    labelled = np.empty(0, np.int64) if labels is None else labels.labelled_rows()
    if len(labelled) >= MOST_NODES:
        return np.sort(random.choice(labelled, MOST_NODES, replace=False))
    others = random.choice(count, min(count, MOST_NODES), replace=False)
    others = others[~np.isin(others, labelled)][: MOST_NODES - len(labelled)]
    return np.sort(np.concatenate([labelled, others]))


def _project(vectors: np.ndarray) -> tuple[np.ndarray, str]:
    vectors = vectors.astype(np.float64)
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit = vectors / np.where(norms > 0, norms, 1)
    left, spread, _ = np.linalg.svd(unit - unit.mean(axis=0), full_matrices=False)
    components = np.pad(left * spread, ((0, 0), (0, 1)))  # so that there are two at least
    if len(np.unique(unit.round(5), axis=0)) < _FEWEST_FOR_TSNE:
        return components[:, :2], "PCA"
    from sklearn.manifold import TSNE

    start = components[:, :2] * (1e-4 / components[:, 0].std())
    tsne = TSNE(perplexity=min(30, len(unit) / 4), init=start, angle=0.7, random_state=0)
    # Its threads meet at every one of a thousand short steps, which is very slow on a busy host.
    with threadpool_limits(1):
        return tsne.fit_transform(components[:, :50]), "t-SNE"


def _fit(points: np.ndarray) -> np.ndarray:
    """Centres the points in the picture, at one scale for both axes."""
    low, high = points.min(axis=0), points.max(axis=0)
    scale = ((_SIZE - 2 * _MARGIN) / np.maximum(high - low, 1e-6)).min()
    return np.asarray((points - (low + high) / 2) * scale + _SIZE / 2)


def _colour_by_label(members: np.ndarray, classes: tuple[str, ...]) -> tuple[list[str], str]:
    """Each point's colour, and the legend. The largest classes get the colours."""
    sizes = members.sum(axis=0)
    by_size = np.argsort(-sizes, kind="stable")
    places = members[:, by_size].argmax(axis=1)
    palette = np.array([*COLOURS, GREY])
    tints = np.where(members.max(axis=1), palette.take(places, mode="clip"), LIGHT_GREY).tolist()
    entries = [(classes[c], tint) for c, tint in zip(by_size, COLOURS, strict=False)]
    entries += [("(other labels)", GREY), ("(no label)", LIGHT_GREY)]
    used = set(tints)
    return tints, legend(entry for entry in entries if entry[1] in used)
