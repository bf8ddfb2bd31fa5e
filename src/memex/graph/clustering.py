"""Groups entities into communities by the Louvain method, only where relations have changed."""

from collections import Counter
from collections.abc import Collection

from memex.domain import times
from memex.domain.names import new_id
from memex.storage import scopes
from memex.storage.database import Database
from memex.storage.graph import relations


def update_communities(db: Database) -> None:
    """Recompute the communities whose relations have changed.

    Call it before using communities. No lock is held while the method runs.
    """
    with db.read() as tx:
        changed = [] if db.read_only else relations.scopes_to_cluster(tx)
    for scope in changed:
        _cluster(scopes.alone(db, scope))
    if None in changed:
        with db.write() as tx:
            relations.drop_leftovers(tx.whole)


def _cluster(db: Database) -> None:
    now = times.now()
    with db.read() as tx:
        region = relations.region_to_cluster(tx)
        if not region:
            return
        live = relations.holding_at(now)
        edges = [edge for edge in relations.leaving(tx, region, live) if edge["object_id"] in region]
        share = len(edges) / max(relations.count(tx, live), 1)
    import networkx

    graph = networkx.Graph()
    for edge in edges:
        ends = edge["subject_id"], edge["object_id"]
        graph.add_edge(*ends, weight=edge["weight"] + graph.get_edge_data(*ends, default={}).get("weight", 0))
    # Modularity depends on the graph's size; at this resolution, a part splits as it would in the whole.
    found = networkx.community.louvain_communities(graph, resolution=share, seed=0) if edges else []
    groups: dict[str, Collection[str]] = {}
    for members in sorted((members for members in found if len(members) > 1), key=len, reverse=True):
        # A community keeps the id that most of its members had.
        earlier = Counter(old for member in sorted(members) if (old := region[member]) and old not in groups)
        groups[max(earlier, key=earlier.__getitem__, default=None) or new_id()] = members
    with db.write() as tx:
        relations.save_communities(tx, region, groups, now)
