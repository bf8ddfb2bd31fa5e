"""Finding the pairs of statements that are worth the judge's time: close in meaning, names or subject."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from memex.domain import categories, times
from memex.domain.hooks import is_agent
from memex.domain.names import may_end
from memex.language import lexicon, parser, tagger
from memex.language.changes import MAX_STATEMENT_WORDS, in_third_person, is_in_latin_script, statements_in
from memex.language.decisions import typed_part
from memex.language.news import may_be_news
from memex.language.predicates import Assertion
from memex.language.sentences import asserted_part
from memex.search.bm25 import Lexicon, Matches
from memex.search.query import meaningful_words
from memex.storage import filters, verdicts
from memex.storage.conversations import history
from memex.storage.database import Condition, Transaction
from memex.storage.records import passages, sources
from memex.storage.records.passages import Entry, ScopedRanker
from memex.storage.search import vectors
from memex.text.terms import fold

if TYPE_CHECKING:
    from memex.models.embedder import Embedder
    from memex.storage.indexes.similarity import Comparer


class Budget(NamedTuple):
    """How many neighbours are sought for a new passage, how many are judged, and how close each must be.

    See `_closeness`.
    """

    by_meaning: int
    by_words: int
    pairs: int
    min_closeness: float


# Something that was stored on purpose is worth more of the judge's time than a turn of a conversation.
FOR_A_MEMORY = Budget(by_meaning=48, by_words=24, pairs=6, min_closeness=0.6)
FOR_A_TURN = Budget(by_meaning=16, by_words=8, pairs=2, min_closeness=1.3)
LAST_WRITTEN, TERMS_SOUGHT = 8, 12
# Among many records some are close by chance. A pair is doubted unless it is this much closer than the
# crowd, which is the neighbour at this rank, and the crowd counts as no closer than this.
STANDS_OUT, CROWD_RANK, MAX_CROWD = 0.6, 8, 1.3
# News is mostly about the nearest record, so a pair is also doubted for being behind it, up to here.
MAX_NEAREST = 1.9
# The logarithm of its odds falls by so much for each unit that it lacks of either, until it is not judged.
DOUBT_IN_CROWD, DOUBT_BEHIND, MIN_ODDS = 3.0, 4.0, 0.08
# An order or a question is mostly for the moment. What lasts in one is also mined as a fact.
ODDS_OF_AN_ORDER = 0.3
# Plain statements seldom compete if they give different relations, or different sorts of tool.
ODDS_OF_ANOTHER_RELATION = 0.2
# What the share of common words, and the rarest of them, such as a name, add to closeness in meaning.
WEIGHT_OF_WORDS, WEIGHT_OF_RAREST = 0.5, 0.4
_PRONOUN = re.compile(r"(?i)\b(?:it|them)\b")


class Pair(NamedTuple):
    """Two passages, with the statement of each that the judge is shown. `at` is the later's time."""

    earlier: Entry
    later: Entry
    at: int
    statement: str
    later_statement: str
    is_whole: bool
    is_simultaneous: bool
    odds: float = 1.0

    @property
    def texts(self) -> tuple[str, str]:
        if self.earlier.speaker == self.later.speaker:
            return self.statement, self.later_statement
        return as_told(self.statement, self.earlier), as_told(self.later_statement, self.later)


def as_told(statement: str, entry: Entry) -> str:
    """Name the speaker of a turn, unless that is the user, who is "I" everywhere."""
    is_named = entry.speaker and entry.speaker.lower() != "user" and not is_agent(entry.speaker)
    return in_third_person(statement, entry.speaker or "") if is_named else statement


class Finder:
    """Finds pairs within one transaction. Each passage meets those that were written before it."""

    def __init__(self, tx: Transaction, index: "Comparer", embedder: "Embedder | None") -> None:
        self._tx, self._index, self._embedder = tx, index, embedder
        self._lexicon, self._model, self._now = Lexicon(tx), vectors.models(tx).answering, times.now()
        self._scoping = ScopedRanker(tx)
        self._typed = cache(typed_part)
        self._statements, self._terms = cache(statements_in), cache(self._weighted_terms)
        self._folded, self._relation = cache(fold), cache(_plain_relation)
        self._may_be_news = cache(may_be_news)
        self._weight = cache(lambda text: sum(self._terms(text).values()))
        self._rarest = self._lexicon.weight_at(1)
        self._revisions = cache(partial(sources.revisions, tx))

    def pairs(self, new: Entry, said_at: int | None, also: Collection[int]) -> list[Pair]:
        """Return the best pairs for a passage, and one for each passage that it must `also` be compared with.

        `said_at` is given for a passage that was just said again, and so meets all others.
        """
        if not (is_in_latin_script(new.text) and self._own_statements(new)):
            return []
        budget = FOR_A_TURN if new.kind == "message" else FOR_A_MEMORY
        cosines = self._neighbours(new, budget, before=new.key if said_at is None else None)
        others = self._scoping.entries(cosines.keys() - {new.key, *also})
        required = [
            pair
            for other in passages.entries(self._tx, {*also} - {new.key}, verdicts.JUDGED)
            for _, pair in self._best_statements(new, other, said_at)
        ]
        ranked = [
            (self._closeness(cosines[other.key], overlap), pair)
            for other in others
            for overlap, pair in self._best_statements(new, other, said_at, skip_small_talk=True)
            if overlap or not _leans_on_its_conversation(pair)
        ]
        ranked.sort(key=lambda found: (found[0], found[1].earlier.key), reverse=True)
        closest = [closeness for closeness, _ in ranked]
        weighed = (
            pair._replace(odds=odds * self._odds_by_form(pair))
            for closeness, pair in ranked[: budget.pairs]
            if closeness >= budget.min_closeness and (odds := _odds(closeness, closest)) >= MIN_ODDS
        )
        return required + [pair for pair in weighed if pair.odds >= MIN_ODDS]

    def _neighbours(self, new: Entry, budget: Budget, before: int | None) -> dict[int, float | None]:
        """Return the passages that are near by meaning, words or time of writing, each with its cosine."""
        keys, where = set[int](), _comparable_with(new, self._now)
        if rarest := self._lexicon.rarest_present(list(self._terms(new.text)))[:TERMS_SOUGHT]:
            keys.update(
                self._scoping.best(Matches(self._tx, self._lexicon, rarest).best, where, budget.by_words)
            )
        keys.update(
            passages.owners(self._tx, where, passages.written_before(self._tx, new.key, LAST_WRITTEN))
        )
        stored = vectors.of(self._tx, self._model, [new.key]) if self._embedder else {}
        similar = None
        if stored:
            from memex.storage.search.vector_index import from_bytes

            similar = self._index.compare(self._tx, self._model, from_bytes(stored[new.key]))
            keys.update(self._scoping.best(similar.best, where, budget.by_meaning))
        keys = {key for key in keys if before is None or key < before}
        cosines = similar.of(keys) if similar else {}
        return {key: cosines.get(key) for key in keys}

    def _closeness(self, cosine: float | None, overlap: float) -> float:
        """Add the shared words to the cosine, which counts 0 at chance and 1 at the model's floor.

        Without vectors, words stand in for the cosine too.
        """
        if cosine is None or not self._embedder:
            return 3 * overlap
        unrelated, floor = self._embedder.unrelated, self._embedder.floor
        return (cosine - unrelated) / (floor - unrelated) + overlap

    def _best_statements(
        self, new: Entry, other: Entry, said_at: int | None, skip_small_talk: bool = False
    ) -> Iterator[tuple[float, Pair]]:
        """Yield the pairs of statements of two passages that share most, each with that share."""
        (earlier_at, _, earlier), (at, _, later) = sorted(
            [(new.at if said_at is None else said_at, new.key, new), (other.at, other.key, other)],
            key=lambda said: (times.instant(said[0]), said[1]),
        )
        is_simultaneous = earlier_at == at and not _are_in_one_conversation(earlier, later)
        if not _may_change(later, earlier) or (is_simultaneous and "message" in (earlier.kind, later.kind)):
            return
        theirs = self._own_statements(later)
        if skip_small_talk and later.kind == "message":
            theirs = list(filter(self._may_be_news, theirs))
        if not theirs:
            return
        ours, is_whole = self._own_statements(earlier), len(self._statements(earlier.text)) == 1
        carried = [] if later is new and said_at else self._carried_over(later, earlier_at)
        news = [statement for statement in theirs if statement not in carried]
        yield from self._closest(Pair(earlier, later, at, "", "", is_whole, is_simultaneous), ours, news)
        if carried and _may_change(earlier, later):
            turned_round = Pair(later, earlier, earlier_at, "", "", len(theirs) == 1, is_simultaneous=False)
            yield from self._closest(turned_round, carried, ours)

    def _own_statements(self, entry: Entry) -> list[str]:
        """Return a passage's statements, without the logs and reviews that were pasted into a prompt."""
        return self._statements(
            self._typed(entry.text) if entry.category == categories.REQUEST else entry.text
        )

    def _carried_over(self, entry: Entry, moment: int) -> list[str]:
        """Return the statements that a revised memory has had since before `moment`, and so are no news."""
        revisions = self._revisions(entry.owner_id) if entry.kind == "episode" else []
        former = list(takewhile(lambda revision: revision.id != entry.revision_id, revisions))
        if not (older := [revision for revision in former if revision.at < moment]):
            return []
        then, last = (self._statements(sources.content(self._tx, run[-1].id)) for run in (older, former))
        return [
            statement for statement in self._statements(entry.text) if statement in then and statement in last
        ]

    def _closest(self, pair: Pair, ours: list[str], theirs: list[str]) -> Iterator[tuple[float, Pair]]:
        """Fill in a pair with those of its earlier and later statements that share most."""
        later = pair.later
        is_short = later.kind != "message" and later.length <= MAX_STATEMENT_WORDS
        if theirs and is_short:  # Its other sentences may say what the news is about.
            is_all_new = theirs == self._statements(later.text)
            theirs = [" ".join(later.text.split() if is_all_new else theirs)]
        scored = [
            (self._overlap(statement, told), statement, told)
            for statement in ours
            for told in theirs
            if self._folded(statement) != self._folded(told)
        ]
        scored.sort(key=lambda found: -found[0])
        for overlap, statement, told in scored[: 2 if is_short else 1]:
            yield overlap, pair._replace(statement=statement, later_statement=told)

    def _overlap(self, one: str, other: str) -> float:
        """Return what two statements' common words are worth, each weighed by its rarity."""
        ours, theirs = self._terms(one), self._terms(other)
        if ours.keys().isdisjoint(theirs):
            return 0.0
        shared = [weight for term, weight in ours.items() if term in theirs]
        share: float = sum(shared) / (self._weight(one) * self._weight(other)) ** 0.5
        return WEIGHT_OF_WORDS * share + WEIGHT_OF_RAREST * (max(shared) / self._rarest) ** 2

    def _odds_by_form(self, pair: Pair) -> float:
        """Return how far to scale the judge's odds for the kinds of sentence in a pair."""
        if _is_of_an_order(pair):
            return ODDS_OF_AN_ORDER
        statement, later_statement = pair.texts
        later = self._relation(later_statement, pair.at)
        if not (later and (earlier := self._relation(statement, pair.at))):
            return 1
        sorts = {lexicon.SORT_OF_TOOL.get(said.object.name.lower()) for said in (earlier, later)} - {None}
        return ODDS_OF_ANOTHER_RELATION if earlier.predicate != later.predicate or len(sorts) > 1 else 1

    def _weighted_terms(self, text: str) -> dict[str, float]:
        return self._lexicon.weights([word.term for word in meaningful_words(text)])


def _odds(closeness: float, closest: Sequence[float]) -> float:
    """Return how far to scale the judge's odds for a pair, given the closeness of all, the closest first."""
    crowd = min(closest[CROWD_RANK], MAX_CROWD) if len(closest) > CROWD_RANK else 0
    in_crowd, behind = crowd + STANDS_OUT - closeness, min(closest[0], MAX_NEAREST) - closeness
    return math.exp(-DOUBT_IN_CROWD * max(in_crowd, 0) - DOUBT_BEHIND * max(behind, 0))


def _plain_relation(statement: str, at: int) -> Assertion | None:
    """Return the relation of a statement that says nothing but that one more holds."""
    read = parser.read_statements(statement, at)
    is_plain = not read.uncovered and [assertion.mode for assertion in read.assertions] == ["add"]
    return read.assertions[0] if is_plain else None


def _leans_on_its_conversation(pair: Pair) -> bool:
    """True if the later is a prompt about some "it". Only a common word then ties it to the earlier."""
    return pair.later.category == categories.REQUEST and bool(_PRONOUN.search(pair.later_statement))


def _is_of_an_order(pair: Pair) -> bool:
    """True for two prompts, of which the earlier asks for something instead of stating it."""
    if any((entry.speaker or "").lower() != "user" for entry in (pair.earlier, pair.later)):
        return False
    opening = [token.tag for token in tagger.tag(pair.statement)[:1]]
    return not asserted_part(pair.statement) or opening in (["verb"], ["aux"])


def _comparable_with(new: Entry, now: int) -> Condition:
    """Return what a passage may be paired with: current statements in its project, or in none if it is."""
    where = filters.current(now) & verdicts.JUDGED & filters.of_one_project(new.folder)
    return where & filters.not_outdated(now)


def _are_in_one_conversation(one: Entry, other: Entry) -> bool:
    if not (one.place and other.place):
        return False
    return history.conversation_of(one.place) == history.conversation_of(other.place)


def _may_change(later: Entry, earlier: Entry) -> bool:
    in_one_exchange = later.exchange_id and later.exchange_id == earlier.exchange_id
    return (
        later.owner_id != earlier.owner_id and not in_one_exchange and may_end(later.folder, earlier.folder)
    )
