"""All that is amiss in a knowledge base, including what `compact` was told to skip."""

from collections.abc import Iterator

from memex.domain.names import entity_address, fact_address, id_in
from memex.domain.review import Problem
from memex.domain.scope import Scope
from memex.domain.times import rfc3339
from memex.review import pages, sides
from memex.storage import entities, filters, lookup, proposals, sources
from memex.storage.database import Transaction
from memex.text.tokens import one_line_preview


def problems(tx: Transaction, scope: Scope) -> list[Problem]:
    return [*_proposed(tx, scope), *_left_over(tx, scope)]


def _proposed(tx: Transaction, scope: Scope) -> Iterator[Problem]:
    skipped = proposals.skipped(tx)
    for each in sides.conflicts(tx, scope):
        text = " / ".join(one_line_preview(side.content, 100) for side in sides.of(tx, each))
        yield Problem(
            kind="contradiction",
            uris=[each.subject, each.other],
            text=text,
            skipped=skipped.get(each.question),
        )
    for each in pages.stale(tx, scope):
        page = sources.describe(tx, lookup.source_at(tx, each.subject))
        changed = [citation for citation in page.citations if citation.change]
        yield Problem(
            kind="stale_page",
            uris=[page.uri, *(citation.uri for citation in changed)],
            text=f"{page.title}: " + ", ".join(f"[{cited.number}] {cited.change}" for cited in changed),
            skipped=skipped.get(each.question),
        )
    missing = [each for each in pages.wanted(tx, scope) if not each.other]
    named = entities.by_id(tx, [id_in(each.subject) for each in missing])
    for each in missing:
        name = named[id_in(each.subject)].name
        yield Problem(kind="missing_page", uris=[each.subject], text=name, skipped=skipped.get(each.question))


def _left_over(tx: Transaction, scope: Scope) -> Iterator[Problem]:
    ever = filters.where(scope, any_time=True)
    for row in proposals.expired_facts(tx, ever, scope.now):
        text = f"{one_line_preview(row['statement'], 100)} (until {rfc3339(row['valid_to'])[:10]})"
        yield Problem(kind="expired_fact", uris=[fact_address(row["id"])], text=text)
    for row in proposals.orphans(tx, ever, scope.now):
        yield Problem(kind="orphan_entity", uris=[entity_address(row["id"])], text=row["name"])
