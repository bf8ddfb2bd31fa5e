"""What a knowledge base holds: at a glance, by folder, and by conversation."""

from collections import Counter
from dataclasses import replace
from functools import partial

from starlette.responses import Response

from memex.domain.graph import Subgraph
from memex.frontends.web.visit import Visit

_OVERVIEW_RECORDS = 6
_MAX_OVERVIEW_NODES = 36


def start(visit: Visit) -> Response:
    """Redirect to the configured knowledge base, or the first, or show a welcome if there is none."""
    known = visit.kb_ids
    if not known:
        return visit.render("welcome")
    chosen = next((kb_id for kb_id in known if kb_id.lower() == visit.settings.kb.lower()), known[0])
    return visit.redirect("", kb=chosen)


def overview(visit: Visit) -> Response:
    kb = visit.kb
    return visit.render(
        "overview",
        info=kb.info(),
        status=kb.status(),
        sources=kb.ls(limit=_OVERVIEW_RECORDS),
        facts=kb.facts(history=True, limit=_OVERVIEW_RECORDS),
        subgraph=_overview_graph(kb.graph.traverse()),
    )


def folders(visit: Visit) -> Response:
    path = tuple(filter(None, (visit.text("folder") or "").split("/")))
    totals: Counter[tuple[str, ...]] = Counter()
    for folder, number in visit.kb.folders().items():
        segments = tuple(filter(None, folder.split("/")))
        totals.update({segments[:depth]: number for depth in range(len(segments) + 1)})
    # Two levels are always open, and so is the way to the chosen folder.
    tree = sorted(
        (segments, total)
        for segments, total in totals.items()
        if len(segments) < 3 or segments[:-1] == path[: len(segments) - 1]
    )
    fetch = partial(
        visit.kb.ls, folder="/".join(path) or None, kind=visit.text("kind"), tags=visit.text("tag")
    )
    return visit.render("folders", tree=tree, path=path, listing=visit.listing(fetch))


def diaries(visit: Visit) -> Response:
    return visit.render("diaries", listing=visit.listing(visit.kb.journal.diaries))


def _overview_graph(whole: Subgraph) -> Subgraph:
    """Keep the newest relations of a graph, up to as many nodes as can be read at a glance."""
    ends: set[str] = set()
    edges = []
    for edge in whole.edges:
        if len(wider := ends | {edge.source_id, edge.target_id}) <= _MAX_OVERVIEW_NODES:
            ends = wider
            edges.append(edge)
    return replace(whole, nodes=[node for node in whole.nodes if node.id in ends], edges=edges)
