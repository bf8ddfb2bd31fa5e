"""One record: its text, where it came from, and how it has changed."""

from starlette.responses import Response

from memex.domain.errors import InvalidInputError
from memex.domain.names import Address, id_in
from memex.domain.records import Entity, Fact, Revision
from memex.domain.upkeep import MEMORY_KINDS
from memex.frontends.web import diffs
from memex.frontends.web.visit import Visit

_TOKENS_A_PAGE = 20_000
_LINKS_SHOWN = 12
# What the other record is to this one, when the link leaves this one and when it arrives.
_TIES = {
    "wikilink": ("linked from here", "links here"),
    "references": ("referred to here", "refers to this"),
    "supersedes": ("superseded by this", "supersedes this"),
    "co_occurs": ("names the same things", "names the same things"),
    "temporal_before": ("came after", "came before"),
    "causal_leads_to": ("followed from this", "led to this"),
    "episodic_part_of": ("its diary", "one of its turns"),
    "semantic_instance_of": ("its pattern", "an instance"),
}


def record(visit: Visit) -> Response:
    kb, uri = visit.kb, visit.text("uri") or ""
    reading = kb.read(uri, granularity="document", max_tokens=_TOKENS_A_PAGE, offset=visit.number("offset"))
    shown = reading.provenance
    if isinstance(shown, Entity):
        return visit.redirect("entity", id=shown.id)
    history = kb.history(shown.uri)
    if isinstance(shown, Fact):
        return visit.render("fact", fact=shown, strength=reading.strength, events=history.events)
    revisions = [] if shown.forgotten else history.revisions
    current = next((each for each in revisions if each.number == shown.revision), None)
    base = _compared_with(visit, revisions, shown.revision)
    is_passage = Address.is_meant(uri) and Address.parse(uri).kind == "chunk"
    passage = kb.read(uri).content if is_passage else ""
    return visit.render(
        "source",
        source=shown,
        reading=reading,
        passage=passage if passage.strip() != reading.content.strip() else "",
        revisions=revisions,
        base=base,
        changes=diffs.diff(base.content, current.content) if base and current else [],
        citations=shown.citations if current in revisions[-1:] else [],
        links=[] if shown.forgotten else _links(visit, shown.uri),
        fades=shown.kind in MEMORY_KINDS,
        turns=kb.journal.turns_around(shown.uri),
        events=history.events,
        facts=kb.facts(source=shown.uri, history=True),
    )


def _compared_with(visit: Visit, revisions: list[Revision], shown: int) -> Revision | None:
    number = visit.number("base", shown - 1)
    base = next((each for each in revisions if each.number == number), None)
    if not base and visit.text("base"):
        raise InvalidInputError(f"this record has no revision {number}")
    return base


def _links(visit: Visit, uri: str) -> list[tuple[str, list[str]]]:
    """Each linked record once, with all that ties it to this one."""
    ties: dict[str, dict[str, None]] = {}
    for link in visit.kb.upkeep.links(uri):
        arrives = id_in(link.target) == id_in(uri)
        wording = _TIES[link.type][arrives] if link.type in _TIES else link.type.replace("_", " ")
        ties.setdefault(link.origin if arrives else link.target, {})[wording] = None
    return [(address, list(own)) for address, own in ties.items()][:_LINKS_SHOWN]
