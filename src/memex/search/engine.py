"""One search, from request to result."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from memex.domain.errors import ModelUnavailableError, ProviderError, one_line
from memex.domain.results import ChannelReport, Explanation, SearchResult
from memex.jobs import embedding
from memex.models.embedder import Embedder
from memex.models.kb_models import KbModels
from memex.search import explaining, selection
from memex.search.hits import make_hits
from memex.search.lexical import ExactChannel, KeywordChannel, Lexicon
from memex.search.query import Query, analyse
from memex.search.request import CHANNELS_OF_MODE, Request
from memex.search.retrieval import FACTS, Channel, Retrieval
from memex.search.semantic import SemanticChannel
from memex.storage import passages, vectors
from memex.storage.database import Database, Transaction
from memex.text.terms import EXACT

if TYPE_CHECKING:
    from memex.storage.vector_index import Vector, VectorIndex


@dataclass
class _Meaning:
    """The queries' vectors, or why there are none or they cannot reach everything."""

    model: str = ""
    embedder: Embedder | None = None
    vectors: "dict[str, Vector]" = field(default_factory=dict)
    problem: str | None = None
    cure: str | None = None


class SearchEngine:
    def __init__(self, kb_id: str, db: Database, models: KbModels) -> None:
        self._kb_id, self._db, self._models = kb_id, db, models

    def search(self, request: Request) -> SearchResult:
        wanted = CHANNELS_OF_MODE[request.mode]
        meaning = self._embed(request) if "semantic" in wanted else _Meaning()
        if "semantic" in wanted and not meaning.embedder:
            wanted = CHANNELS_OF_MODE["keyword"]
        queries = [analyse(text, as_phrase=request.mode == "exact") for text in request.queries]
        with self._db.read() as tx:
            retrieval = Retrieval(tx, request.scope, request.profile, request.limit, request.by_passage)
            lexicon = Lexicon(tx)
            every_channel, selections = [], []
            for query in queries:
                channels = self._channels(tx, lexicon, query, wanted, meaning, retrieval)
                every_channel.append(channels)
                selections.append(
                    selection.select(
                        retrieval.run(channels, with_facts=FACTS in wanted),
                        gap=request.profile.gap,
                        limit=request.limit,
                        by_passage=request.by_passage,
                        floor=request.mode != "exact",
                    )
                )
            chosen = selection.merge(selections, limit=request.limit, by_passage=request.by_passage)
            excluded: dict[str, int] = {}
            if request.explain or not chosen.hits:
                for channels in every_channel:
                    excluded |= explaining.excluded_matches(tx, request.scope, channels)
            reason, hint = (None, None) if chosen.hits else _why_nothing(tx, excluded)
            explanation = None
            if request.explain:
                explanation = Explanation(
                    mode=request.mode,
                    profile=request.profile_name,
                    terms=[term for query in queries for term in _terms_of(query)],
                    channels=_reports(request, retrieval, meaning),
                    excluded=excluded,
                    cutoff={name: len(cut) for name, cut in chosen.cut.items()},
                    verdict=request.target and explaining.verdict(tx, request.target, request.scope, chosen),
                )
            return SearchResult(
                results=make_hits(tx, self._kb_id, chosen.hits, request.explain),
                degraded=bool(meaning.problem),
                reason="; ".join(filter(None, (reason, meaning.problem))) or None,
                hint="; ".join(filter(None, (hint, meaning.cure))) or None,
                explanation=explanation,
            )

    @cached_property
    def _index(self) -> "VectorIndex":
        from memex.storage.vector_index import VectorIndex

        return VectorIndex()

    def _embed(self, request: Request) -> _Meaning:
        """Runs outside any transaction, and never downloads."""
        with self._db.read() as tx:
            models = vectors.models(tx)
            has_vectors, pending = vectors.exist(tx, models.answering), embedding.pending(tx)
        model = models.answering
        if self._models.disabled:
            return _Meaning(problem="keyword-only: models are switched off by the disable_semantic setting")
        if not has_vectors and not pending:
            return _Meaning()
        if self._models.state(model) != "ready":
            return _Meaning(
                problem=f"keyword-only: the model {model} is not downloaded",
                cure=f"run: memex model pull {model}",
            )
        finish = "to embed them now, run: memex jobs run"
        if not has_vectors:
            return _Meaning(problem=f"keyword-only: passages have no {model} vectors yet", cure=finish)
        try:
            embedder = self._models.load(model)
            meaning = _Meaning(
                model, embedder, {text: embedder.embed_query(text) for text in request.queries}
            )
        except Exception as error:  # Whatever is wrong with a model, words can still answer.
            cause = (
                str(error)
                if isinstance(error, ModelUnavailableError | ProviderError)
                else f"{model} failed ({one_line(error)})"
            )
            return _Meaning(problem=f"keyword-only: {cause}")
        if pending:
            meanwhile = f"{model} answers meanwhile" if models.previous else "only keywords find them"
            meaning.problem = f"passages awaiting a {models.current} vector: {pending:,} ({meanwhile})"
            meaning.cure = finish
        return meaning

    def _channels(
        self,
        tx: Transaction,
        lexicon: Lexicon,
        query: Query,
        wanted: tuple[str, ...],
        meaning: _Meaning,
        retrieval: Retrieval,
    ) -> list[Channel]:
        channels: list[Channel] = []
        if "keyword" in wanted and query.words:
            with retrieval.timing("keyword"):
                channels.append(KeywordChannel(tx, lexicon, query, alone=not meaning.embedder))
        if "exact" in wanted and query.exact:
            with retrieval.timing("exact"):
                channels.append(ExactChannel(tx, lexicon, query))
        if meaning.embedder:
            with retrieval.timing("semantic"):
                similarities = self._index.compare(tx, meaning.model, meaning.vectors[query.text])
                channels.append(SemanticChannel(tx, similarities, meaning.embedder))
        return channels


def _terms_of(query: Query) -> list[str]:
    return [*(word.term for word in query.words), *(f'"{term.removeprefix(EXACT)}"' for term in query.exact)]


def _why_nothing(tx: Transaction, excluded: dict[str, int]) -> tuple[str, str]:
    if not passages.totals(tx)[0]:
        return "the knowledge base is empty", "store or ingest something first"
    if chosen := [name for name in excluded if name not in ("expiry", "not_current")]:
        return f"every match is hidden by a filter ({', '.join(chosen)})", "widen or drop the filters"
    if excluded:
        return "every match has ended, expired or been replaced", "search as of another date"
    return (
        "nothing stored is relevant to this query",
        "try other words, or a name or identifier from the text",
    )


def _reports(request: Request, retrieval: Retrieval, meaning: _Meaning) -> list[ChannelReport]:
    when_run = {
        "keyword": "the query has words",
        "exact": "the query has an identifier or a phrase",
        "semantic": f"{meaning.model} has vectors here",
        FACTS: "matching facts vote for their evidence",
    }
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
