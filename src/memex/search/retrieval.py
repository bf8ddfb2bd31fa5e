"""Running the channels for one query."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from memex.domain.profiles import Profile
from memex.domain.scope import Scope
from memex.search import fusion
from memex.search.candidates import Candidate, Match
from memex.storage import facts, filters, passages
from memex.storage.database import Condition, Transaction

FACTS = "facts"

_LEAST_DEPTH = 100
_GREATEST_DEPTH = 50_000
_PASSAGES_AN_OWNER = 3
_VOTING_FACTS = 20


class Channel(Protocol):
    name: str

    def find(self, where: Condition, depth: int) -> dict[int, str]:
        """The keys of up to `depth` passages that meet the condition, best first, each with its owner."""

    def score(self, candidates: Sequence[Candidate]) -> None:
        """Judge every candidate, whichever channel found it."""


class Retrieval:
    """Gathers candidates, and keeps count of what each channel found and cost."""

    def __init__(self, tx: Transaction, scope: Scope, profile: Profile, limit: int, by_passage: bool) -> None:
        self._tx, self._scope, self._profile = tx, scope, profile
        self._limit, self._by_passage = limit, by_passage
        self._where = filters.where(scope)
        self.found: Counter[str] = Counter()
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, channel: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[channel] = self.seconds.get(channel, 0) + time.perf_counter() - start

    def run(self, channels: Sequence[Channel], with_facts: bool) -> list[Candidate]:
        in_scope: set[int] = set()
        voters: set[int] = set()
        # A fact may vote for a document even where a filter on documents hides the fact itself.
        any_fact = Scope(
            now=self._scope.now, as_of=self._scope.as_of, min_trust=self._scope.min_trust, kinds=("fact",)
        )
        scope = self._scope
        hides_facts = any((scope.kinds, scope.tags, scope.sources, scope.library, scope.version))
        for channel in channels:
            with self.timing(channel.name):
                keys = self._find(channel)
                in_scope.update(keys)
                self.found[channel.name] += len(keys)
                if with_facts and hides_facts:
                    voters.update(
                        channel.find(filters.where(replace(any_fact, folders=scope.folders)), _VOTING_FACTS)
                    )
        candidates = self._scored(sorted(in_scope | voters), channels)
        names = [channel.name for channel in channels]
        fusion.fuse(candidates, names, self._profile)
        eligible = [candidate for candidate in candidates if candidate.entry.key in in_scope]
        if with_facts:
            with self.timing(FACTS):
                if self._vote([candidate for candidate in candidates if candidate.entry.is_fact], eligible):
                    fusion.fuse(eligible, [*names, FACTS], self._profile)
        fusion.adjust(eligible, self._profile, scope.moment)
        return eligible

    def _find(self, channel: Channel) -> list[int]:
        """Look deeper for as long as a few long documents crowd out the rest."""
        depth = max(_LEAST_DEPTH, 2 * self._limit)
        while True:
            owners = channel.find(self._where, depth)
            if self._by_passage:
                return list(owners)
            if len(owners) < depth or len(set(owners.values())) >= self._limit or depth >= _GREATEST_DEPTH:
                break
            depth *= 8
        seen: Counter[str] = Counter()
        keys = []
        for key, owner in owners.items():
            seen[owner] += 1
            if seen[owner] <= _PASSAGES_AN_OWNER:
                keys.append(key)
        return keys[: max(_LEAST_DEPTH, _PASSAGES_AN_OWNER * self._limit)]

    def _scored(self, keys: Sequence[int], channels: Sequence[Channel]) -> list[Candidate]:
        candidates = [Candidate(entry) for entry in passages.entries(self._tx, keys)]
        for channel in channels:
            with self.timing(channel.name):
                channel.score(candidates)
        return candidates

    def _vote(self, matched_facts: list[Candidate], eligible: list[Candidate]) -> bool:
        """Each relevant fact lends its score to its evidence, which joins `eligible` if it is not there."""
        voters = [fact for fact in matched_facts if max(fact.evidence.values(), default=0) >= 1]
        voters = sorted(voters, key=lambda fact: -fact.relevance)[:_VOTING_FACTS]
        cited = facts.evidence_for(self._tx, [fact.entry.owner_id for fact in voters]) if voters else {}
        for fact in voters:
            for evidence in cited.get(fact.entry.owner_id, []):
                candidate = self._cited_candidate(evidence, eligible)
                if candidate and FACTS not in candidate.matches:
                    candidate.matches[FACTS] = Match(fact.relevance, min(fact.relevance, 1.0))
                    candidate.evidence[FACTS] = 1.0
                    self.found[FACTS] += 1
        return bool(cited)

    def _cited_candidate(self, evidence: facts.Evidence, eligible: list[Candidate]) -> Candidate | None:
        own = [
            candidate
            for candidate in eligible
            if candidate.entry.owner_id == evidence.source_id
            and evidence.ordinal in (facts.WHOLE_REVISION, candidate.entry.ordinal)
        ]
        if own:
            return max(own, key=lambda candidate: candidate.relevance)
        key = passages.cited_key(self._tx, self._where, evidence.source_id, evidence.ordinal or 1)
        if key is None:
            return None
        eligible += map(Candidate, passages.entries(self._tx, [key]))
        return eligible[-1]
