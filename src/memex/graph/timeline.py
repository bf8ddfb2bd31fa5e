"""From the claims on one slot to the relations that held, and when.

Claims are replayed in the order in which they became true, so their order of arrival does not matter.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from memex.graph.naming import NUMBERED
from memex.graph.predicates import traits
from memex.storage.claims import ClaimRow

FIRST_WEIGHT = 0.5
# At one instant, a denial or a stated change comes after the plain statements.
_ORDER = {"add": 0, "set": 1, "swap": 2, "change": 2, "deny": 3}


@dataclass
class Span:
    """One unbroken time in which a relation held."""

    claims: list[ClaimRow]
    ender: ClaimRow | None = None
    # Claims that would have ended it but for their lower trust.
    challengers: list[ClaimRow] = field(default_factory=list)

    @property
    def id(self) -> str:
        return min(claim.id for claim in self.claims)

    @property
    def first(self) -> ClaimRow:
        return self.claims[0]

    @property
    def trust(self) -> int:
        return max(claim.trust for claim in self.claims)

    @property
    def weight(self) -> float:
        observations = {(claim.owner_id, claim.observation) for claim in self.claims}
        return 1 - (1 - FIRST_WEIGHT) ** len(observations)

    @property
    def end(self) -> int | None:
        """Without an ender, it lasts as long as any of its evidence does."""
        if self.ender:
            return max(self.ender.at, self.first.at)
        end = 0
        for claim in self.claims:
            if claim.until is None:
                return None
            end = max(end, claim.until) if end else claim.until
        return end


def replay(claims: Sequence[ClaimRow], pardons: Mapping[str, Collection[str]], anywhere: bool) -> list[Span]:
    """With `anywhere`, claims meet whatever their folders."""
    spans: list[Span] = []
    by_value: dict[str, list[Span]] = defaultdict(list)

    def within_reach(claim: ClaimRow, among: list[Span]) -> list[Span]:
        among[:] = [span for span in among if _holds(span, claim.turn)]
        return [span for span in among if anywhere or _shares_folder(span, claim)]

    live: list[Span] = []
    for claim in sorted(claims, key=lambda claim: (claim.turn, _ORDER[claim.mode], claim.id)):
        if claim.holder_id == claim.value_id or (claim.until is not None and claim.until <= claim.at):
            continue
        same = within_reach(claim, by_value[claim.value_id])
        if claim.mode != "deny":
            if own := next((span for span in same if span.first.predicate == claim.predicate), None):
                own.claims.append(claim)
            else:
                spans.append(Span([claim]))
                live.append(spans[-1])
                by_value[claim.value_id].append(spans[-1])
        if claim.mode == "add" and not _is_a_version(claim):
            continue
        for span in same if claim.mode == "deny" else _replaced_by(claim, within_reach(claim, live)):
            if any(each.id in pardons.get(claim.id, ()) for each in span.claims):
                continue
            if claim.trust < span.trust:
                span.challengers.append(claim)
            else:
                span.ender = claim
    return spans


def _holds(span: Span, moment: int) -> bool:
    return span.ender is None and ((end := span.end) is None or end > moment)


def _shares_folder(span: Span, claim: ClaimRow) -> bool:
    """Two projects may each have an "API", so a folder affects only those above and beneath it."""
    here = f"{claim.folder}/".lstrip("/")
    folders = (f"{each.folder}/".lstrip("/") for each in reversed(span.claims))
    return any(here.startswith(there) or there.startswith(here) for there in folders)


def _is_a_version(claim: ClaimRow) -> bool:
    return _is_numbered(claim) and traits(claim.predicate).versioned


def _is_numbered(claim: ClaimRow) -> bool:
    return claim.family.endswith(NUMBERED)


def _replaced_by(claim: ClaimRow, live: list[Span]) -> list[Span]:
    rivals = [span for span in live if span.first.value_id != claim.value_id and _is_earlier(span, claim)]
    if claim.mode == "set":
        return rivals
    alike = [span for span in rivals if claim.family and span.first.family == claim.family]
    rivals = [span for span in rivals if span.first.predicate == claim.predicate]
    if claim.mode == "add":
        return [span for span in alike if span.first.predicate == claim.predicate]
    # Of several values that could all hold, "now" does not say which one went.
    is_the_only_one = len(rivals) == 1 and _is_numbered(rivals[0].first) == _is_numbered(claim)
    return alike or (rivals if claim.mode == "change" and is_the_only_one else [])


def _is_earlier(span: Span, claim: ClaimRow) -> bool:
    """Values given in the same turn stand together."""
    return span.claims[-1].turn < claim.turn
