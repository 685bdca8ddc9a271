"""Where a job's tables are, and the layouts that its keys allow, fastest first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.keys import ResolvedSkipGram
from pgl_dist.models.skipgram.tables import most_ranks
from pgl_dist.sampling.keys import stream_key
from pgl_dist.sampling.steps import count_steps
from pgl_dist.tables.deals import DealPlan

_MOST_TURNS = 256
# A walk keeps to one hand, so two nodes meet only in the deals that bring them together. Smoothing
# makes up for that. docs/benchmarks.md has the scores on 2 and 8 ranks.
_FEWEST_NODES_A_HAND = 1024
MOST_HANDS_UNSMOOTHED = 2
_MOST_VALUES_TO_COPY = 1 << 25  # of a table, where rows would do nearly as well
_DEALS_A_HAND_SMOOTHED, _DEALS_A_HAND_UNSMOOTHED = 3, 4  # over the whole run
_MOST_DEALS_AN_EPOCH = 8
_FEWEST_STEPS_A_SITTING = 8
# Copies average the changes that they agree on, so they are slow to leave their starting values.
# Plain tables make that up only in a long run: 40 epochs of 40 steps a walk.
_FEWEST_VISITS_FOR_COPIES = 1600


@dataclass(frozen=True)
class Layout:
    sharding: Literal["rows", "columns", "replicated"] = "columns"
    ranks: int = 1
    turns: int = 1  # the hands of a rank's rows, of which one at a time is where the engine works
    on_disk: bool = False  # whether a rank's tables are in files. With one turn, these are mapped.
    strip_columns: int = 0  # if smoothing keeps its strips on the disk, the columns of each

    @property
    def copies(self) -> int:
        return self.ranks if self.sharding == "replicated" else 1

    def deal_plan(self, nodes: int, config: ResolvedSkipGram) -> DealPlan:
        steps, hands = count_steps(nodes, config.batch_size), self.ranks * self.turns
        deals = _DEALS_A_HAND_SMOOTHED * (hands - 1)
        if not config.smooths:
            deals = _DEALS_A_HAND_UNSMOOTHED * hands
        most = min(_MOST_DEALS_AN_EPOCH, steps // (self.turns * _FEWEST_STEPS_A_SITTING))
        per_epoch = max(1, min(-(-deals // max(1, config.epoch)), most))
        seed = stream_key(config.seed, "deals")
        return DealPlan(nodes, self.ranks, self.turns, per_epoch, steps, seed)


def row_obstacle(graph: Graph, config: ResolvedSkipGram) -> str | None:
    """Why the job cannot train hands of rows, or None if it can."""
    if config.model != "deepwalk":
        return f"walks that keep to a rank's rows are not those of model={config.model}"
    if config.deterministic:
        return "deterministic=true asks for the same result on any ranks"
    if config.init_from:
        return "init_from gives each row its own rate"
    if config.shared_embedding and graph.directed and not config.smooths:
        return "shared_embedding then hides which nodes of a directed graph no walk has reached"
    return None


def is_short_and_plain(config: ResolvedSkipGram) -> bool:
    return not config.smooths and config.epoch * config.walk_len < _FEWEST_VISITS_FOR_COPIES


def layouts(graph: Graph, config: ResolvedSkipGram, ranks: int) -> Iterator[tuple[Layout, str]]:
    """Each comes with the reason to take it if those before it do not fit."""
    obstacle, wanted = row_obstacle(graph, config), config.sharding
    if wanted == "rows" and obstacle:
        raise UserError(f"sharding=rows cannot serve this job: {obstacle}. Set sharding=auto.")
    if ranks == 1:
        in_memory = [(Layout(), "")]
    elif wanted == "auto":
        in_memory = _automatic(graph, config, ranks)
    else:
        in_memory = [(Layout(wanted, ranks), "")]
    yield from in_memory

    last = in_memory[-1][0]
    may_deal = wanted in ("auto", "rows")
    too_large = "the tables do not fit"
    if may_deal and not obstacle and ranks <= most_ranks(config):
        most_turns = min(_MOST_TURNS, count_steps(graph.num_nodes, config.batch_size))
        for on_disk in (False, True) if config.device == "gpu" else (True,):
            for turns in range(2, most_turns + 1):
                yield Layout("rows", ranks, turns, on_disk), too_large
    elif config.device == "cpu" and last.sharding != "rows":
        why_not_rows = obstacle or f"the sharding is {last.sharding if may_deal else wanted}"
        yield replace(last, on_disk=True), f"{too_large}, and {why_not_rows}"


def _automatic(graph: Graph, config: ResolvedSkipGram, ranks: int) -> list[tuple[Layout, str]]:
    """The layouts in memory that keep the quality of one rank."""
    rows, columns = Layout("rows", ranks), Layout("columns", ranks)
    copies = Layout("replicated", ranks)
    obstacle = row_obstacle(graph, config)
    if config.deterministic:
        return [(columns, str(obstacle))]
    if ranks > most_ranks(config):
        return [(copies, "num_emb_part is too low to share")]
    if not obstacle and graph.num_nodes < ranks * _FEWEST_NODES_A_HAND:
        obstacle = "the graph is too small to deal"
    if not obstacle and config.smooths:
        return [(rows, "they are the fastest, and keep the quality of smoothed vectors")]
    if not obstacle and ranks > MOST_HANDS_UNSMOOTHED:
        obstacle = "dealing rows would harm tables that are not smoothed"
    dealt = (rows, f"copies of such tables are costly, and {ranks} ranks lose little by rows")
    if not obstacle and graph.num_nodes * config.embed_size > _MOST_VALUES_TO_COPY:
        return [dealt]
    if is_short_and_plain(config):
        return [(columns, "in so short a run, any other sharding would lower the quality")]
    if obstacle:
        return [(copies, obstacle), (columns, f"whole copies do not fit, and {obstacle}")]
    return [(copies, "copies of such small tables are cheap"), dealt]
