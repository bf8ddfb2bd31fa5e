"""Replays the claims on one slot, to find which relations held and when.

A slot is one place for values, such as a person's employer. Claims are replayed in the order in which they
became true (their `turn`), so their order of arrival does not matter. A claim's mode says what it does: `add`
gives one more value, `set` ends all others, `change` ends those of its family, and `deny` ends its own.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from memex.domain.names import may_end, share_a_project
from memex.domain.times import instant
from memex.language.entity_names import NUMBERED
from memex.language.predicates import traits
from memex.storage.graph.claims import ClaimRow

FIRST_WEIGHT = 0.5
# At one instant, a denial or a stated change comes after the plain statements.
_ORDER = {"add": 0, "set": 1, "swap": 2, "change": 2, "deny": 3}


class Span:
    """One unbroken period in which a relation held, with the claims that support it."""

    def __init__(self, first: ClaimRow) -> None:
        self.first = first
        self.claims = [first]
        self.trust, self.folders, self._until = first.trust, {first.folder}, first.until
        self.ender: ClaimRow | None = None
        # Claims that would have ended it but for their lower trust.
        self.challengers: list[ClaimRow] = []

    def add(self, claim: ClaimRow) -> None:
        self.claims.append(claim)
        self.trust = max(self.trust, claim.trust)
        self.folders.add(claim.folder)
        self._until = None if self._until is None or claim.until is None else max(self._until, claim.until)

    @property
    def id(self) -> str:
        return min(claim.id for claim in self.claims)

    @property
    def weight(self) -> float:
        """The strength of the relation, which approaches 1 as it is stated more often."""
        observations = {(claim.owner_id, claim.observation) for claim in self.claims}
        return 1 - (1 - FIRST_WEIGHT) ** len(observations)

    @property
    def end(self) -> int | None:
        """When a claim ended it, or else when the last of its evidence ended. None while it holds."""
        return max(self.ender.at, self.first.at, key=instant) if self.ender else self._until


def replay(
    claims: Sequence[ClaimRow],
    pardons: Mapping[str, Collection[str]],
    about_person: bool,
    since: int | None = None,
) -> list[Span]:
    """Return the spans that these claims make.

    `pardons` has, for a claim, the claims that it must not end. With `about_person`, a claim can end those of
    other projects, as `may_end` says. With `since`, the replay resumes at that turn, and the earlier claims
    must be those of the spans that were then open.
    """
    ordered = sorted(claims, key=lambda claim: (claim.turn, _ORDER[claim.mode], claim.id))
    start = 0 if since is None else bisect_left(ordered, since, key=lambda claim: claim.turn)
    spans = _as_recorded(ordered[:start])
    live = list(spans)
    by_value: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        by_value[span.first.value_id].append(span)

    def within_reach(claim: ClaimRow, among: list[Span]) -> list[Span]:
        among[:] = [span for span in among if _holds(span, claim.turn)]
        return [span for span in among if _reaches(claim, span, about_person)]

    for claim in ordered[start:]:
        if claim.holder_id == claim.value_id or (
            claim.until is not None and instant(claim.until) <= instant(claim.at)
        ):
            continue
        same = within_reach(claim, by_value[claim.value_id])
        if claim.mode != "deny":
            if continued := next((span for span in same if _continues(claim, span)), None):
                continued.add(claim)
            else:
                spans.append(Span(claim))
                live.append(spans[-1])
                by_value[claim.value_id].append(spans[-1])
        if claim.mode == "add" and not _is_a_version(claim):
            continue
        for span in same if claim.mode == "deny" else _replaced_by(claim, within_reach(claim, live)):
            if claim.id in pardons and any(supporting.id in pardons[claim.id] for supporting in span.claims):
                continue
            if claim.trust < span.trust:
                span.challengers.append(claim)
            else:
                span.ender = claim
    return spans


def _as_recorded(ordered: Sequence[ClaimRow]) -> list[Span]:
    """Group claims into spans by the relations that they were last found to support."""
    spans: dict[str | None, Span] = {}
    for claim in ordered:
        if claim.relation_id in spans:
            spans[claim.relation_id].add(claim)
        else:
            spans[claim.relation_id] = Span(claim)
    return list(spans.values())


def _holds(span: Span, moment: int) -> bool:
    return span.ender is None and ((end := span.end) is None or instant(end) > moment)


def _reaches(claim: ClaimRow, span: Span, about_person: bool) -> bool:
    """True if the claim's folder allows it to affect the span."""
    return claim.folder in span.folders or any(
        may_end(claim.folder, folder, about_person) for folder in span.folders
    )


def _continues(claim: ClaimRow, span: Span) -> bool:
    """True if the claim extends the span. Each project has its own spans, so that it can end them alone."""
    return span.first.predicate == claim.predicate and share_a_project(claim.folder, span.first.folder)


def _is_a_version(claim: ClaimRow) -> bool:
    return claim.family.endswith(NUMBERED) and traits(claim.predicate).versioned


def _replaced_by(claim: ClaimRow, live: list[Span]) -> list[Span]:
    """Return the open spans whose value this claim replaces."""
    rivals = [span for span in live if span.first.value_id != claim.value_id and _is_earlier(span, claim)]
    if claim.mode == "set" or (claim.mode != "add" and traits(claim.slot).single):
        return rivals
    alike = [span for span in rivals if claim.family and span.first.family == claim.family]
    if claim.mode == "add":
        return [span for span in alike if span.first.predicate == claim.predicate]
    return alike


def _is_earlier(span: Span, claim: ClaimRow) -> bool:
    """True if the span was last stated before the claim. Values given in one turn hold together."""
    return span.claims[-1].turn < claim.turn
