"""From the claims on one slot to the relations that held, and when.

Claims are replayed in the order in which they became true, so their order of arrival does not matter.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from memex.graph.predicates import traits
from memex.storage.claims import ClaimRow

FIRST_WEIGHT = 0.5
# At one instant, a denial or a stated change comes after the plain statements.
_TURN = {"add": 0, "set": 1, "change": 2, "deny": 3}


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
            return self.ender.at
        end = 0
        for claim in self.claims:
            if claim.until is None:
                return None
            end = max(end, claim.until) if end else claim.until
        return end


def replay(claims: Sequence[ClaimRow], pardons: Mapping[str, Collection[str]], anywhere: bool) -> list[Span]:
    """`anywhere` lets a claim end one from an unrelated folder: a person is the same in every project."""
    spans: list[Span] = []
    latest: dict[tuple[str, str], Span] = {}
    for claim in sorted(claims, key=lambda claim: (claim.at, _TURN[claim.mode], claim.id)):
        if claim.holder_id == claim.value_id or (claim.until is not None and claim.until <= claim.at):
            continue
        own = latest.get((claim.predicate, claim.value_id))
        if claim.mode != "deny" and own and _holds(own, claim.at):
            own.claims.append(claim)
        elif claim.mode != "deny":
            spans.append(Span([claim]))
            latest[claim.predicate, claim.value_id] = spans[-1]
        if claim.mode == "add" and not claim.family:
            continue
        latest = {key: span for key, span in latest.items() if _holds(span, claim.at)}
        within_reach = [span for span in latest.values() if anywhere or _shares_folder(span, claim)]
        for span in _ended_by(claim, within_reach):
            if any(each.id in pardons.get(claim.id, ()) for each in span.claims):
                continue
            if claim.trust < span.trust:
                span.challengers.append(claim)
            else:
                span.ender = claim
    return spans


def _holds(span: Span, moment: int) -> bool:
    end = span.end
    return end is None or end > moment


def _shares_folder(span: Span, claim: ClaimRow) -> bool:
    """Two projects may each have an "API", so a folder affects only those above and beneath it."""
    here = f"{claim.folder}/".lstrip("/")
    folders = {f"{each.folder}/".lstrip("/") for each in span.claims}
    return any(here.startswith(there) or there.startswith(here) for there in folders)


def _ended_by(claim: ClaimRow, live: list[Span]) -> list[Span]:
    if claim.mode == "deny":
        return [span for span in live if span.first.value_id == claim.value_id]
    rivals = [span for span in live if span.first.value_id != claim.value_id and _is_earlier(span, claim)]
    if claim.mode == "set":
        return rivals
    versions = [span for span in rivals if claim.family and span.first.family == claim.family]
    rivals = [span for span in rivals if span.first.predicate == claim.predicate]
    if claim.mode == "change":  # Of several values that could all hold, "now" does not say which one went.
        return versions or (rivals if len(rivals) == 1 else [])
    return versions if traits(claim.predicate).versioned else []


def _is_earlier(span: Span, claim: ClaimRow) -> bool:
    """Values given at the same instant stand together, unless only one of them announces a change."""
    last = span.claims[-1]
    if last.at != claim.at:
        return last.at < claim.at
    return claim.mode == "change" and last.mode != "change" and last.owner_id != claim.owner_id
