"""One search, from request to result."""

from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from memex.domain.errors import ModelUnavailableError, ProviderError
from memex.domain.results import ChannelReport, Explanation, Hit, SearchResult
from memex.domain.scope import CHANNELS_OF_MODE
from memex.domain.settings import Settings
from memex.graph import clustering
from memex.models.kb_models import KbModels
from memex.search import explaining, graph_hits, selection
from memex.search.associations import Associations, Nearest
from memex.search.candidates import Candidate, Channel
from memex.search.connections import GRAPH
from memex.search.hits import make_hits
from memex.search.lexical import ExactChannel, KeywordChannel
from memex.search.meaning import Meaning, NotEmbeddedError, meaning_of
from memex.search.query import Query, analyse
from memex.search.request import Request
from memex.search.reranking import Rerank
from memex.search.retrieval import FACTS, LINKS, RERANKER, Retrieval
from memex.search.semantic import SemanticChannel
from memex.storage import vectors
from memex.storage.database import Database, Transaction
from memex.storage.sqlite.places import index_folder
from memex.text.terms import EXACT

if TYPE_CHECKING:
    from memex.storage.indexes.comparing import Comparer, Similarities

# Two statements lie closer than a question and its answer, for which the floor was measured.
_RELATED_ABOVE_FLOOR = 0.15


class SearchEngine:
    """Searches one knowledge base, and keeps its vector index open between searches."""

    def __init__(self, kb_id: str, db: Database, models: KbModels, settings: Settings) -> None:
        self._kb_id, self._db, self._models, self._settings = kb_id, db, models, settings

    def search(self, request: Request) -> SearchResult:
        """Answer a request. If the model fails, keywords answer and the result is marked as degraded."""
        if "semantic" not in CHANNELS_OF_MODE[request.mode]:
            return self._search_with(request, Meaning())
        try:
            return self._search_with(request, meaning_of(request.queries, self._db, self._models))
        except NotEmbeddedError as error:
            return self._search_with(request, Meaning(problem=str(error)))

    def _search_with(self, request: Request, meaning: Meaning) -> SearchResult:
        wanted = CHANNELS_OF_MODE[request.mode]
        if "semantic" in wanted and not meaning.embedder:
            wanted = (*wanted, *CHANNELS_OF_MODE["keyword"])
        reranker = self._reranker(meaning) if request.profile.rerank and meaning.embedder else None
        if request.graph.asked_for:
            wanted = (*wanted, GRAPH)
        if request.graph.expand_communities:
            clustering.bring_up_to_date(self._db)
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
            chosen = selection.merge([selection.select(candidates, request) for candidates in found], request)
            hits = self._hits(tx, request, chosen.hits, retrieval)
            excluded: dict[str, int] = {}
            for query_channels in channels if request.explain or not hits else ():
                excluded |= explaining.excluded_matches(tx, request.scope, query_channels)
            reason, hint = (None, None) if hits else explaining.why_nothing(tx, excluded)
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
            return graph_hits.entity_hits(*from_graph)
        hits = make_hits(tx, self._kb_id, chosen, request.explain)
        if request.granularity != "all":
            return hits
        others = graph_hits.relation_hits(*from_graph), graph_hits.entity_hits(*from_graph)
        return graph_hits.interleave(hits, *others, limit=request.limit)

    def nearest(self, by_meaning: bool = True) -> Nearest:
        """Return a function that finds passages close in meaning.

        Without a model at hand it finds none, and callers compare words instead.
        """
        with self._db.read() as tx:
            model = vectors.models(tx).answering
            by_meaning = by_meaning and not self._models.disabled and vectors.exist(tx, model)
        if by_meaning and self._models.state(model) == "ready":
            with suppress(ModelUnavailableError, ProviderError):
                floor = self._models.load(model).floor
                min_cosine = floor + (1 - floor) * _RELATED_ABOVE_FLOOR
                return lambda tx, keys, count: self.index.nearest(tx, model, keys, count, min_cosine)
        return lambda _tx, _keys, _count: {}

    @cached_property
    def index(self) -> "Comparer":
        from memex.storage.indexes.choosing import open_index
        from memex.storage.indexes.comparing import Comparer

        folder = None if self._db.read_only else index_folder(self._settings.db_folder, self._kb_id)
        return Comparer(partial(open_index, self._settings, folder))

    def close(self) -> None:
        if "index" in vars(self):
            self.index.close()

    def _reranker(self, meaning: Meaning) -> Rerank | None:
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
        meaning: Meaning,
        retrieval: Retrieval,
    ) -> list[Channel]:
        """Return the wanted channels that can run for this query."""
        channels: list[Channel] = []
        scoping, lexicon = retrieval.scoping, retrieval.lexicon
        if "keyword" in wanted and query.words:
            with retrieval.timing("keyword"):
                channels.append(KeywordChannel(tx, scoping, lexicon, query, alone=not meaning.embedder))
        if "exact" in wanted and query.exact:
            with retrieval.timing("exact"):
                channels.append(ExactChannel(tx, scoping, lexicon, query))
        if meaning.embedder:  # Last, since it waits for the model.

            def compare() -> "Similarities":
                return self.index.compare(tx, meaning.model, meaning.vectors()[query.text])

            channels.append(SemanticChannel(scoping, compare, meaning.embedder))
        return channels


def _terms_of(query: Query) -> list[str]:
    return [*(word.term for word in query.words), *(f'"{term.removeprefix(EXACT)}"' for term in query.exact)]


def _reports(request: Request, retrieval: Retrieval, meaning: Meaning) -> list[ChannelReport]:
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
