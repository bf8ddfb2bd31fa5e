"""One record: its text, where it came from, and how it has changed."""

from starlette.responses import Response

from memex.domain.errors import InvalidInputError
from memex.domain.names import Address, id_in
from memex.domain.records import Entity, Fact, Revision
from memex.domain.upkeep import MEMORY_KINDS
from memex.frontends.web import diffs
from memex.frontends.web.visit import Visit

_TOKENS_PER_PAGE = 20_000
_MAX_LINKS_SHOWN = 12
# The label of the other record, for an outgoing link and for an incoming one.
_LINK_LABELS = {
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
    """Show a source or a fact, with its history. An entity has a page of its own."""
    kb, uri = visit.kb, visit.text("uri") or ""
    reading = kb.read(uri, granularity="document", max_tokens=_TOKENS_PER_PAGE, offset=visit.number("offset"))
    shown = reading.provenance
    if isinstance(shown, Entity):
        return visit.redirect("entity", id=shown.id)
    history = kb.history(shown.uri)
    if isinstance(shown, Fact):
        return visit.render("fact", fact=shown, strength=reading.strength, events=history.events)
    revisions = [] if shown.forgotten else history.revisions
    current = next((revision for revision in revisions if revision.number == shown.revision), None)
    base = _base_revision(visit, revisions, shown.revision)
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
        links=[] if shown.forgotten else _linked_records(visit, shown.uri),
        fades=shown.kind in MEMORY_KINDS,
        turns=kb.journal.turns_around(shown.uri),
        events=history.events,
        facts=kb.facts(source=shown.uri, history=True),
    )


def _base_revision(visit: Visit, revisions: list[Revision], shown: int) -> Revision | None:
    """Return the revision to compare with: the one that `base` names, or else the one before."""
    number = visit.number("base", shown - 1)
    base = next((revision for revision in revisions if revision.number == number), None)
    if not base and visit.text("base"):
        raise InvalidInputError(f"this record has no revision {number}")
    return base


def _linked_records(visit: Visit, uri: str) -> list[tuple[str, list[str]]]:
    """Return each linked record once, with the labels of all its links to this one."""
    labels: dict[str, dict[str, None]] = {}
    for link in visit.kb.upkeep.links(uri):
        is_incoming = id_in(link.target) == id_in(uri)
        plain = link.type.replace("_", " ")
        outgoing, incoming = _LINK_LABELS.get(link.type, (plain, plain))
        label = incoming if is_incoming else outgoing
        labels.setdefault(link.origin if is_incoming else link.target, {})[label] = None
    return [(address, list(names)) for address, names in labels.items()][:_MAX_LINKS_SHOWN]
