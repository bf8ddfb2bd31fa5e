"""Lists the problems in a knowledge base, including those that `compact` was told to skip."""

from collections.abc import Iterator

from memex.curation import conflicts, pages
from memex.domain.names import entity_address, fact_address, id_in
from memex.domain.results import Problem
from memex.domain.scope import Scope
from memex.domain.times import local_day
from memex.storage import filters
from memex.storage.curation import reviews
from memex.storage.database import Transaction
from memex.storage.files import wikis
from memex.storage.graph import entities
from memex.storage.records import lookup, sources
from memex.text.tokens import one_line_preview

# Missing pages and orphans harm nothing and grow with the memory, so only the first few are listed.
MAX_SUGGESTIONS = 10


def find_problems(tx: Transaction, scope: Scope, after: int) -> list[Problem]:
    """Return the problems within the scope, starting with those that `compact` can propose work for.

    Missing pages and orphans are sought in the passages whose keys come `after` this one.
    """
    return [*_proposal_problems(tx, scope, after), *_leftovers(tx, scope, after)]


def _proposal_problems(tx: Transaction, scope: Scope, after: int) -> Iterator[Problem]:
    """Yield contradictions, stale pages and missing pages, and say of each whether it was skipped."""
    skipped = reviews.skipped_proposals(tx)
    for proposal in conflicts.conflict_proposals(tx, scope):
        text = " / ".join(one_line_preview(side.content, 100) for side in conflicts.sides_of(tx, proposal))
        yield Problem(
            kind="contradiction",
            uris=[proposal.subject, proposal.other],
            text=text,
            skipped=skipped.get(proposal.question),
        )
    for proposal in pages.stale_proposals(tx, scope):
        page = sources.describe(tx, lookup.source_at(tx, proposal.subject))
        changed = [citation for citation in page.citations if citation.change]
        yield Problem(
            kind="stale_page",
            uris=[page.uri, *(citation.uri for citation in changed)],
            text=f"{page.title}: " + ", ".join(f"[{cited.number}] {cited.change}" for cited in changed),
            skipped=skipped.get(proposal.question),
        )
    # A wiki's agent decides which pages it has.
    proposals = (
        () if wikis.owner(tx).is_wiki else pages.page_proposals(tx, scope, only_described=True, after=after)
    )
    unwritten = (proposal for proposal in proposals if not proposal.other)
    missing = sorted(unwritten, key=lambda proposal: proposal.question in skipped)[:MAX_SUGGESTIONS]
    named = entities.by_id(tx, [id_in(proposal.subject) for proposal in missing])
    for proposal in missing:
        name = named[id_in(proposal.subject)].name
        yield Problem(
            kind="missing_page", uris=[proposal.subject], text=name, skipped=skipped.get(proposal.question)
        )


def _leftovers(tx: Transaction, scope: Scope, after: int) -> Iterator[Problem]:
    """Yield expired facts and orphaned entities."""
    at_any_time = filters.where(scope, any_time=True)
    for row in reviews.expired_facts(tx, at_any_time, scope.now):
        text = f"{one_line_preview(row['statement'], 100)} (until {local_day(row['valid_to'])})"
        yield Problem(kind="expired_fact", uris=[fact_address(row["id"])], text=text)
    for row in reviews.orphan_entities(tx, at_any_time, scope.now, after, MAX_SUGGESTIONS):
        yield Problem(kind="orphan_entity", uris=[entity_address(row["id"])], text=row["name"])
