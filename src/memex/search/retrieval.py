"""Running the channels for one query."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from memex.domain.scope import Scope
from memex.search import connections, conversation, crowding, currency, dating, reranking, spreading
from memex.search.associations import Associations
from memex.search.bm25 import Lexicon
from memex.search.candidates import Candidate, Channel, Match, Pool
from memex.search.connections import GRAPH, Reach
from memex.search.fusion import Fusion
from memex.search.hops import Hops
from memex.search.query import Query
from memex.search.request import Request
from memex.storage import facts, filters, gone, passages
from memex.storage.database import Transaction
from memex.storage.scoping import Scoping

FACTS, LINKS, RERANKER = "facts", "links", "reranker"

MIN_DEPTH = 64
MAX_DEPTH = 50_000
MAX_PASSAGES_PER_RECORD = 3
MAX_VOTING_FACTS = 20
_GONE_CODE_PENALTY = 0.3


class Retrieval:
    """Gathers candidates, and keeps count of what each channel found and cost."""

    def __init__(
        self, tx: Transaction, request: Request, reranker: reranking.Rerank | None, links: Associations | None
    ) -> None:
        self._tx, self._request, self._reranker, self._links = tx, request, reranker, links
        self._where = filters.where(request.scope)
        self.lexicon = Lexicon(tx)
        self.scoping = Scoping(tx, self._where)
        self.found: Counter[str] = Counter()
        self.seconds: dict[str, float] = {}
        self.reaches: list[Reach] = []

    @contextmanager
    def timing(self, channel: str) -> Iterator[None]:
        """Add the time that a block takes to the channel's total."""
        start = time.perf_counter()
        yield
        self.seconds[channel] = self.seconds.get(channel, 0) + time.perf_counter() - start

    def run(self, query: Query, channels: Sequence[Channel], wanted: Sequence[str]) -> list[Candidate]:
        """Return the scored candidates for one query.

        `channels` find passages by themselves. Facts, the graph and the signals then build on what they
        found.
        """
        scope, profile = self._request.scope, self._request.profile
        fusion = Fusion(profile, [channel.name for channel in channels])
        pool = self._gather(channels, fusion, with_facts=FACTS in wanted and profile.facts > 0)
        if GRAPH in wanted and (profile.graph or connections.is_asked_for(self._request)):
            with self.timing(GRAPH):
                self.reaches.append(connections.connect(self._tx, query, pool, self._request))
        for name in (FACTS, GRAPH):
            self.found[name] += sum(name in candidate.matches for candidate in pool.candidates)
        if self._request.mode == "graph":  # The other channels only supplied the seeds.
            reached = [
                candidate.seen_only_by(GRAPH) for candidate in pool.candidates if GRAPH in candidate.matches
            ]
            pool, fusion = Pool(self._tx, self._where, (), reached), Fusion(profile, ())
        elif self._request.mode != "exact":
            self._add_signals(query, pool, channels, fusion)
        if self._request.mode == "keyword":  # The signals may order its hits, but each must hold a word.
            pool.by_key = {key: candidate for key, candidate in pool.by_key.items() if candidate.matches}
        fusion.weigh(pool.candidates)
        conversation.level(pool.candidates, fusion)
        fusion.adjust(pool.candidates, scope.moment)
        crowding.prefer_memories(pool.candidates)
        self._lower_gone(pool.candidates)
        currency.note_relations(self._tx, pool)
        currency.prefer_current(self._tx, query, pool, scope.moment, profile.later)
        currency.prefer_corrections(self._tx, pool)
        crowding.spread_out(pool.candidates)
        if self._links:
            self._follow_links(pool, fusion, self._links)
        if self._request.explain:
            fusion.explain(pool.candidates)
        return pool.candidates

    def _lower_gone(self, candidates: Sequence[Candidate]) -> None:
        """Lower what names a file or symbol that its project's code no longer has."""
        records = [(own.entry.kind, own.entry.folder, own.entry.text) for own in candidates]
        for candidate, names in zip(candidates, gone.named_in(self._tx, records), strict=True):
            if names:
                candidate.adjustments["gone"] = -_GONE_CODE_PENALTY * max(candidate.score, 0)

    def _follow_links(self, pool: Pool, fusion: Fusion, links: Associations) -> None:
        with self.timing(LINKS):
            spreading.spread(self._tx, pool, fusion, links)
        self.found[LINKS] += sum("link" in candidate.evidence for candidate in pool.candidates)

    def _gather(self, channels: Sequence[Channel], fusion: Fusion, with_facts: bool) -> Pool:
        """Pool what the channels find, and let the matching facts vote for their evidence."""
        in_scope: set[int] = set()
        for channel in channels:
            with self.timing(channel.name):
                keys = self._find(channel)
            in_scope.update(keys)
            self.found[channel.name] += len(keys)
        hidden_facts = self._facts_behind_filters(channels) if with_facts else set()
        found = [Candidate(entry) for entry in self.scoping.entries(in_scope | hidden_facts)]
        for channel in channels:
            with self.timing(channel.name):
                channel.score(found)
        fusion.weigh(found)
        pool = Pool(
            self._tx,
            self._where,
            channels,
            [candidate for candidate in found if candidate.entry.key in in_scope],
        )
        if with_facts:
            with self.timing(FACTS):
                self._vote([candidate for candidate in found if candidate.entry.is_fact], pool)
        return pool

    def _add_signals(self, query: Query, pool: Pool, channels: Sequence[Channel], fusion: Fusion) -> None:
        profile = self._request.profile
        if profile.dates:
            dating.add_signals(self._tx, query, pool, channels)
        if profile.conversation:
            conversation.add_signals(self._tx, query, pool, fusion, self._request.limit)
        if self._reranker:
            with self.timing(RERANKER):
                reranking.add_signals(query, pool, fusion, self._reranker)
        # Last, since the cross-encoder cannot see why a second hop matters. A caller's own walk replaces it.
        if profile.hops and not self._request.graph.asked_for:
            Hops(self._tx, query, pool, self.lexicon, fusion).add_signals()

    def _find(self, channel: Channel) -> list[int]:
        """Return a channel's best passages, looking deeper while a few long documents crowd out the rest."""
        limit = self._request.limit
        depth = max(MIN_DEPTH, 2 * limit)
        while True:
            owners = channel.find(self._where, depth)
            if self._request.granularity == "chunk":
                return list(owners)
            if len(owners) < depth or len(set(owners.values())) >= limit or depth >= MAX_DEPTH:
                break
            depth *= 8
        seen: Counter[str] = Counter()
        keys = []
        for key, owner in owners.items():
            seen[owner] += 1
            if seen[owner] <= MAX_PASSAGES_PER_RECORD:
                keys.append(key)
        return keys[: max(MIN_DEPTH, MAX_PASSAGES_PER_RECORD * limit)]

    def _facts_behind_filters(self, channels: Sequence[Channel]) -> set[int]:
        """Return matching facts that a filter on documents hides, since they may still vote for one."""
        scope = self._request.scope
        if not any((scope.kinds, scope.tags, scope.sources, scope.version, scope.column_filters())):
            return set()
        any_fact = Scope(
            now=scope.now,
            as_of=scope.as_of,
            min_trust=scope.min_trust,
            folders=scope.folders,
            kinds=("fact",),
        )
        with self.timing(FACTS):
            return {
                key for channel in channels for key in channel.find(filters.where(any_fact), MAX_VOTING_FACTS)
            }

    def _vote(self, matched_facts: list[Candidate], pool: Pool) -> None:
        """Give each relevant fact's score to its evidence, adding that to the pool if needed."""
        voters = [fact for fact in matched_facts if max(fact.evidence.values(), default=0) >= 1]
        voters = sorted(voters, key=lambda fact: -fact.relevance)[:MAX_VOTING_FACTS]
        cited = facts.evidence_for(self._tx, [fact.entry.owner_id for fact in voters]) if voters else {}
        for fact in voters:
            for evidence in cited.get(fact.entry.owner_id, []):
                candidate = self._cited_candidate(evidence, pool)
                if candidate and FACTS not in candidate.matches:
                    candidate.matches[FACTS] = Match(fact.relevance, min(fact.relevance, 1.0))
                    candidate.evidence[FACTS] = 1.0

    def _cited_candidate(self, evidence: facts.Evidence, pool: Pool) -> Candidate | None:
        """Return the best candidate for what a fact cites, or None if that is out of scope."""
        pooled = [
            candidate
            for candidate in pool.candidates
            if candidate.entry.owner_id == evidence.source_id
            and evidence.ordinal in (facts.WHOLE_REVISION, candidate.entry.ordinal)
        ]
        if pooled:
            return max(pooled, key=lambda candidate: candidate.relevance)
        key = passages.cited_key(self._tx, self._where, evidence.source_id, evidence.ordinal or 1)
        if key is None:
            return None
        pool.include([key])
        return pool.by_key[key]
