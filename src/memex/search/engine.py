"""Runs one search, from request to result.

`Retrieval` runs the channels and signals for each query. `SearchEngine` prepares the queries, selects the
hits and builds the result.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from memex.domain.errors import ModelUnavailableError, ProviderError
from memex.domain.results import ChannelReport, Explanation, Hit, SearchResult
from memex.domain.scope import CHANNELS_OF_MODE, Scope
from memex.domain.settings import Settings
from memex.graph import clustering
from memex.models.embedder import Embedder
from memex.models.kb_models import KbModels
from memex.search import output, ranking, spelling
from memex.search.bm25 import Lexicon
from memex.search.channels import graph_walk, link_expansion
from memex.search.channels.graph_walk import GRAPH, Reach
from memex.search.channels.lexical import ExactChannel, KeywordChannel
from memex.search.channels.link_expansion import Associations, Nearest
from memex.search.channels.semantic import NotEmbeddedError, QueryVectors, SemanticChannel, embed_queries
from memex.search.output import make_hits
from memex.search.query import Query, analyse
from memex.search.ranking import Candidate, Channel, Fusion, Match, Pool
from memex.search.request import Request
from memex.search.signals import conversation, dates, reranking, supersession
from memex.search.signals.hops import Hops
from memex.search.signals.reranking import Rerank
from memex.storage import filters
from memex.storage.database import Database, Transaction
from memex.storage.files import removed_code
from memex.storage.records import facts, passages
from memex.storage.records.passages import ScopedRanker
from memex.storage.search import vectors
from memex.storage.sqlite.paths import index_folder
from memex.text.terms import EXACT

if TYPE_CHECKING:
    from memex.storage.indexes.similarity import Comparer, Similarities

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
        self.scoping = ScopedRanker(tx, self._where)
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
        if GRAPH in wanted and (profile.graph or graph_walk.is_asked_for(self._request)):
            with self.timing(GRAPH):
                self.reaches.append(graph_walk.connect(self._tx, query, pool, self._request))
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
        conversation.scale_messages(pool.candidates, fusion)
        fusion.adjust(pool.candidates, scope.moment)
        conversation.prefer_memories(pool.candidates)
        self._lower_gone(pool.candidates)
        supersession.note_relations(self._tx, pool)
        supersession.prefer_current(self._tx, query, pool, scope.moment, profile.later)
        supersession.prefer_corrections(self._tx, pool)
        conversation.penalise_repeats(pool.candidates)
        if self._links:
            self._follow_links(pool, fusion, self._links)
        if self._request.explain:
            fusion.explain(pool.candidates)
        return pool.candidates

    def _lower_gone(self, candidates: Sequence[Candidate]) -> None:
        """Lower what names a file or symbol that its project's code no longer has."""
        records = [(own.entry.kind, own.entry.folder, own.entry.text) for own in candidates]
        for candidate, names in zip(candidates, removed_code.named_in(self._tx, records), strict=True):
            if names:
                candidate.adjustments["gone"] = -_GONE_CODE_PENALTY * max(candidate.score, 0)

    def _follow_links(self, pool: Pool, fusion: Fusion, links: Associations) -> None:
        with self.timing(LINKS):
            link_expansion.spread(self._tx, pool, fusion, links)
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
        profile, turns = self._request.profile, 2 * self._request.limit
        if self._reranker:
            with self.timing(RERANKER):
                reranking.look_closer(self._tx, pool, channels, fusion)
            turns = max(turns, reranking.TURN_DEPTH)
        if profile.dates:
            dates.add_signals(self._tx, query, pool, channels, by_words=self._request.mode == "keyword")
        if profile.conversation:
            conversation.add_signals(self._tx, query, pool, fusion, turns)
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
        """Return matching facts that a filter on documents hides: each may still raise one that it cites."""
        scope = self._request.scope
        if not scope.selects_documents:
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


# Two statements lie closer than a question and its answer, for which the floor was measured.
_RELATED_ABOVE_FLOOR = 0.15


class SearchEngine:
    """Searches one knowledge base, and keeps its vector index open between searches."""

    def __init__(self, kb_id: str, db: Database, models: KbModels, settings: Settings) -> None:
        self._kb_id, self._db, self._models, self._settings = kb_id, db, models, settings
        # Another engine on the same knowledge base, whose vector index this one uses.
        self.index_owner: SearchEngine | None = None

    def search(self, request: Request) -> SearchResult:
        """Answer a request. If the model fails, keywords answer and the result is marked as degraded."""
        if "semantic" not in CHANNELS_OF_MODE[request.mode]:
            return self._search_with(request, QueryVectors())
        try:
            return self._search_with(request, embed_queries(request.queries, self._db, self._models))
        except NotEmbeddedError as error:
            return self._search_with(request, QueryVectors(problem=str(error)))

    def _search_with(self, request: Request, meaning: QueryVectors) -> SearchResult:
        wanted = CHANNELS_OF_MODE[request.mode]
        if "semantic" in wanted and not meaning.embedder:
            wanted = (*wanted, *CHANNELS_OF_MODE["keyword"])
        reranker = self._reranker(meaning) if request.profile.rerank and meaning.embedder else None
        if request.graph.asked_for:
            wanted = (*wanted, GRAPH)
        if request.graph.expand_communities:
            clustering.update_communities(self._db)
        queries = [
            analyse(text, request.scope.moment, as_phrase=request.mode == "exact") for text in request.queries
        ]
        nearest = self.nearest(by_meaning=bool(meaning.embedder)) if request.expand_graph else None
        with self._db.read() as tx:
            retrieval = Retrieval(tx, request, reranker, nearest and Associations(tx, nearest))
            channels = [self._channels(tx, query, wanted, meaning, retrieval) for query in queries]
            found = [
                retrieval.run(query, query_channels, wanted)
                for query, query_channels in zip(queries, channels, strict=True)
            ]
            chosen = ranking.merge_selections(
                [ranking.select(candidates, request) for candidates in found], request
            )
            hits = self._hits(tx, request, chosen.hits, retrieval)
            excluded: dict[str, int] = {}
            for query_channels in channels if request.explain or not hits else ():
                excluded |= output.excluded_matches(tx, request.scope, query_channels)
            reason, hint = (None, None) if hits else output.explain_empty_result(tx, excluded)
            explanation = None
            if request.explain:
                explanation = Explanation(
                    mode=request.mode,
                    profile=request.profile_name,
                    terms=[term for query in queries for term in _terms_of(query)],
                    channels=_reports(request, retrieval, meaning),
                    excluded=excluded,
                    cutoff={name: len(cut) for name, cut in chosen.cut.items()},
                    verdict=request.target
                    and output.explain_record(tx, request.target, request.scope, chosen),
                )
        return SearchResult(
            results=hits,
            degraded=bool(meaning.problem),
            reason="; ".join(filter(None, (reason, meaning.problem))) or None,
            hint="; ".join(filter(None, (hint, meaning.hint))) or None,
            explanation=explanation,
        )

    def _hits(
        self, tx: Transaction, request: Request, chosen: list[Candidate], retrieval: Retrieval
    ) -> list[Hit]:
        from_graph = (tx, self._kb_id, retrieval.reaches, request.scope, request.limit)
        if request.granularity == "entity":
            return output.entity_hits(*from_graph)
        hits = make_hits(tx, self._kb_id, chosen, request.explain)
        if request.granularity != "all":
            return hits
        others = output.relation_hits(*from_graph), output.entity_hits(*from_graph)
        return output.interleave(hits, *others, limit=request.limit)

    def nearest(self, by_meaning: bool = True) -> Nearest:
        """Return a function that finds passages close in meaning.

        Without a model at hand it finds none, and callers compare words instead.
        """
        with self._db.read() as tx:
            model = vectors.models(tx).answering
            by_meaning = by_meaning and not self._models.disabled and vectors.exist(tx, model)
        if by_meaning and self._models.state(model) == "ready":
            with suppress(ModelUnavailableError, ProviderError):
                return partial(self._nearest_by_meaning, model, self._models.load(model))
        return lambda _tx, _keys, _count: {}

    def _nearest_by_meaning(
        self, model: str, embedder: Embedder, tx: Transaction, keys: Sequence[int], count: int
    ) -> dict[int, dict[int, float]]:
        if embedder.is_english_only:  # It finds all foreign texts alike.
            keys = [
                entry.key
                for entry in passages.entries(tx, keys)
                if not spelling.is_marked_foreign(entry.terms)
            ]
        min_cosine = embedder.floor + (1 - embedder.floor) * _RELATED_ABOVE_FLOOR
        return self.index.nearest(tx, model, keys, count, min_cosine)

    @cached_property
    def index(self) -> "Comparer":
        if self.index_owner:
            return self.index_owner.index
        from memex.storage.indexes.similarity import Comparer, open_index

        folder = None if self._db.read_only else index_folder(self._settings.db_folder, self._kb_id)
        return Comparer(partial(open_index, self._settings, folder))

    def close(self) -> None:
        if "index" in vars(self) and not self.index_owner:
            self.index.close()

    def _reranker(self, meaning: QueryVectors) -> Rerank | None:
        """Return the reranker's scoring function, or None after noting in `meaning` why there is none."""
        try:
            return self._models.reranker().score
        except ModelUnavailableError as error:
            meaning.problem = "; ".join(filter(None, (meaning.problem, f"not reranked: {error}")))
            return None

    def _channels(
        self,
        tx: Transaction,
        query: Query,
        wanted: tuple[str, ...],
        meaning: QueryVectors,
        retrieval: Retrieval,
    ) -> list[Channel]:
        """Return the wanted channels that can run for this query."""
        channels: list[Channel] = []
        scoping, lexicon = retrieval.scoping, retrieval.lexicon
        foreign = spelling.of_query(lexicon, query.text) if {"keyword", "semantic"} & {*wanted} else None
        if "keyword" in wanted and query.words:
            with retrieval.timing("keyword"):
                channels.append(
                    KeywordChannel(tx, scoping, lexicon, query, foreign, alone=not meaning.embedder)
                )
        if "exact" in wanted and query.exact:
            with retrieval.timing("exact"):
                channels.append(ExactChannel(tx, scoping, lexicon, query))
        if meaning.embedder:  # Last, since it waits for the model.

            def compare() -> "Similarities":
                return self.index.compare(tx, meaning.model, meaning.vectors()[query.text])

            channels.append(SemanticChannel(scoping, compare, meaning.model, meaning.embedder, foreign))
        return channels


def _terms_of(query: Query) -> list[str]:
    return [*(word.term for word in query.words), *(f'"{term.removeprefix(EXACT)}"' for term in query.exact)]


def _reports(request: Request, retrieval: Retrieval, meaning: QueryVectors) -> list[ChannelReport]:
    """Say for each channel whether it ran and why, what it found and how long it took."""
    when_run = {
        "keyword": "the query has words",
        "exact": "the query has an identifier or a phrase",
        "semantic": f"{meaning.model} has vectors here",
        FACTS: "matching facts vote for their evidence",
        GRAPH: "named entities and the best hits seed a walk",
    }
    on_request = {RERANKER: "the profile asks for it", LINKS: "activation spreads from the best hits"}
    when_run |= {name: reason for name, reason in on_request.items() if name in retrieval.seconds}
    when_idle = {
        "keyword": "the query has no words",
        "exact": "the query has no identifier or quoted phrase",
        "semantic": meaning.problem or "there are no vectors",
    }
    reports = []
    for name, reason in when_run.items():
        if not (ran := name in retrieval.seconds):
            reason = (
                when_idle[name]
                if name in CHANNELS_OF_MODE[request.mode]
                else f"mode {request.mode} leaves it out"
            )
        milliseconds = round(1000 * retrieval.seconds.get(name, 0), 2)
        reports.append(
            ChannelReport(
                name=name, ran=ran, reason=reason, candidates=retrieval.found[name], milliseconds=milliseconds
            )
        )
    return reports
