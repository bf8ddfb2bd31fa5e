"""A bounded, undirected walk from some seeds, and the ways to score what it reaches."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from memex.storage.database import Condition, Transaction
from memex.storage.graph import relations
from memex.storage.graph.relations import RelationRow

MAX_EDGES_PER_NODE = 50
MAX_NODES = 300
MAX_COMMUNITY_SEEDS = 25
_RESTART_CHANCE = 0.15
_PAGERANK_ROUNDS = 30
_DECAY_PER_HOP = 0.8


@dataclass
class Walk:
    """The nodes and edges that a walk reached. `seeds` has the strength of each starting entity."""

    seeds: Mapping[str, float]
    distances: dict[str, int] = field(default_factory=dict)
    edges: dict[str, RelationRow] = field(default_factory=dict)
    # For each node, the edge by which it was first reached.
    reached_by: dict[str, RelationRow] = field(default_factory=dict)
    truncated: bool = False

    def neighbours(self) -> dict[str, list[tuple[str, float]]]:
        """Return each node's neighbours, with the weights of the edges to them."""
        found = defaultdict(list)
        for edge in self.edges.values():
            found[edge.subject_id].append((edge.object_id, edge.weight))
            found[edge.object_id].append((edge.subject_id, edge.weight))
        return found


def with_communities(tx: Transaction, seeds: Mapping[str, float]) -> dict[str, float]:
    """Return the seeds, and the members of their communities at half their strength."""
    widened = dict(seeds)
    for seed, strength in seeds.items():
        for member in relations.community_peers(tx, seed, MAX_COMMUNITY_SEEDS):
            widened.setdefault(member, strength / 2)
    return widened


def walk(
    tx: Transaction, seeds: Mapping[str, float], hops: int, where: Condition, max_nodes: int = MAX_NODES
) -> Walk:
    """Walk outwards from the seeds, breadth first, along the relations that meet `where`.

    Only a node's strongest edges are followed, so that a hub neither slows the walk nor floods it.
    """
    result = Walk(seeds, dict.fromkeys(seeds, 0))
    frontier = list(seeds)
    for distance in range(1, hops + 1):
        reached = []
        for node in frontier:
            edges = relations.strongest_of(tx, node, where, MAX_EDGES_PER_NODE + 1)
            result.truncated |= len(edges) > MAX_EDGES_PER_NODE
            for edge in edges[:MAX_EDGES_PER_NODE]:
                other = edge.other_end(node)
                if other not in result.distances:
                    if len(result.distances) >= max_nodes:
                        result.truncated = True
                        return result
                    result.distances[other], result.reached_by[other] = distance, edge
                    reached.append(other)
                result.edges[edge.id] = edge
        frontier = reached
    return result


def overview(tx: Transaction, where: Condition) -> Walk:
    """Return the newest relations as a walk in which every node is a seed."""
    edges = relations.newest(tx, where, MAX_NODES + 1, 0)
    seeds = {end: 1.0 for edge in edges[:MAX_NODES] for end in (edge.subject_id, edge.object_id)}
    kept = {edge.id: edge for edge in edges[:MAX_NODES]}
    return Walk(seeds, dict.fromkeys(seeds, 0), kept, truncated=len(edges) > MAX_NODES)


def _bfs(found: Walk) -> dict[str, float]:
    """Score each node as 1 / hops, times the strength of the seed that led to it."""
    strengths = dict(found.seeds)
    for node, edge in found.reached_by.items():
        strengths[node] = strengths[edge.other_end(node)]
    return {node: strengths[node] / max(distance, 1) for node, distance in found.distances.items()}


def _weighted(found: Walk) -> dict[str, float]:
    """Score each node by the best product of weights along any path to it."""
    scores, neighbours = dict(found.seeds), found.neighbours()
    improved = list(scores)
    while improved:
        node = improved.pop(0)
        for other, weight in neighbours[node]:
            if scores[node] * weight > scores.get(other, 0):
                scores[other] = scores[node] * weight
                improved.append(other)
    return scores


def _spreading(found: Walk) -> dict[str, float]:
    """Score by activation, which fades with each hop and weight, and adds up where paths meet."""
    scores, neighbours = dict(found.seeds), found.neighbours()
    for node, distance in found.distances.items():
        if distance:
            inflow = (
                scores[other] * weight * _DECAY_PER_HOP
                for other, weight in neighbours[node]
                if found.distances[other] < distance
            )
            scores[node] = min(1.0, sum(inflow))
    return scores


def _pagerank(found: Walk) -> dict[str, float]:
    """Score by PageRank personalised on the seeds, scaled so that the best node has 1."""
    total, neighbours = sum(found.seeds.values()), found.neighbours()
    restart = {node: found.seeds.get(node, 0) / total for node in found.distances}
    outflow = {node: sum(weight for _, weight in neighbours[node]) for node in restart}
    ranks = restart
    for _ in range(_PAGERANK_ROUNDS):
        ranks = {
            node: _RESTART_CHANCE * share
            + (1 - _RESTART_CHANCE)
            * sum(ranks[other] * weight / outflow[other] for other, weight in neighbours[node])
            for node, share in restart.items()
        }
    best = max(ranks.values())
    return {node: rank / best for node, rank in ranks.items()}


_SCORERS: dict[str, Callable[[Walk], dict[str, float]]] = {
    "bfs": _bfs,
    "pagerank": _pagerank,
    "weighted": _weighted,
    "spreading": _spreading,
}


def score(found: Walk, scorer: str) -> dict[str, float]:
    """Return a score for each node of a walk, by the named method."""
    return _SCORERS[scorer](found) if found.seeds else {}
