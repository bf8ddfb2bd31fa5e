"""Signals for questions that need a chain of records: the best hits lead on, by titles and shared names.

A link closes a share of the gap between a passage and the hit that led to it, so it never overtakes that hit.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from memex.search.bm25 import Lexicon
from memex.search.candidates import Candidate, Pool, best
from memex.search.fusion import Fusion
from memex.search.query import Query
from memex.search.selection import PLAUSIBLE, sureness
from memex.storage import entities, passages
from memex.storage.database import Transaction
from memex.text import titles

_ROUNDS = 4
_LEADERS = 3
_TITLES_FOLLOWED = 100
_LINKS = ("linked", "bridged")
_CONVINCING_SHARE = 0.3
_WHEN_NOTHING_IS_MISSING = 0.7
# A rare name brings its passages into the pool. A commoner one links only those that are there already.
_RARE_NAME, _COMMON_NAME = 10, 200


class _Link(NamedTuple):
    signal: str
    target: Candidate
    share: float


class Hops:
    def __init__(self, tx: Transaction, query: Query, pool: Pool, lexicon: Lexicon, fusion: Fusion) -> None:
        self._tx, self._query, self._pool, self._lexicon, self._fusion = tx, query, pool, lexicon, fusion
        self._asked = {word.term: lexicon.weight(word.term) for word in query.words}
        self._has_titles = passages.any_titled(tx)
        # For each passage that was reached, the hits that led to it.
        self._chains: dict[int, list[Candidate]] = {}

    def add_signals(self) -> None:
        if self._has_titles:
            for candidate, rarity in self._titles_in(self._query.every_term):
                candidate.signals["title"] = rarity
        if all(each.entry.place for each in self._pool.candidates):
            return
        followed: set[int] = set()
        for _ in range(_ROUNDS):
            self._fusion.weigh(self._pool.candidates)
            leaders = best(self._pool.candidates, _LEADERS)
            sources = [each for each in leaders if each.entry.key not in followed and _leads_on(each)]
            if not sources:
                return
            followed.update(each.entry.key for each in sources)
            for source in sources:
                self._follow(source, leaders[0])

    def _follow(self, source: Candidate, top: Candidate) -> None:
        lead = math.sqrt(source.weighed / top.weighed)
        chain = [*self._chains.get(source.entry.key, ()), source]
        owners = {each.entry.owner_id for each in chain}
        missing = self._asked.keys() - {term for each in chain for term in each.by_term}
        links = list(self._by_title(source))
        if missing and self._asked.keys() - top.by_term.keys():
            links += self._by_name(chain, missing)
        else:  # The question may well be answered, so only a title leads on, and less far.
            lead *= _WHEN_NOTHING_IS_MISSING
        for signal, target, share in links:
            value = lead * share * (source.weighed - self._fusion.total(target, without=_LINKS))
            earlier = max(target.signals.get(name, 0) for name in _LINKS)
            if target.entry.owner_id not in owners and value > earlier:
                target.signals |= dict.fromkeys(_LINKS, 0.0) | {signal: value}
                self._chains[target.entry.key] = chain
                if share >= _CONVINCING_SHARE:
                    target.evidence["hop"] = PLAUSIBLE

    def _by_title(self, source: Candidate) -> Iterator[_Link]:
        if self._has_titles:
            for target, rarity in self._titles_in(source.entry.terms.split()[: source.entry.length]):
                yield _Link("linked", target, rarity)

    def _titles_in(self, terms: Sequence[str]) -> Iterator[tuple[Candidate, float]]:
        """The passages whose title a text names. Of two titles, one within the other, the longer counts."""
        keys = passages.titled(self._tx, titles.keys_in(terms), self._pool.where, _TITLES_FOLLOWED)
        self._pool.include(keys)
        by_title: dict[str, list[Candidate]] = {}
        for each in self._pool.candidates:
            if each.entry.title and each.entry.revision_id in keys.values():
                by_title.setdefault(" ".join(titles.phrase_of(each.entry.title)), []).append(each)
        text = f" {' '.join(terms)} "
        for phrase in sorted(by_title, key=len, reverse=True):
            if f" {phrase} " in text:
                text = text.replace(f" {phrase} ", " | ")
                rarity = _rarity(self._lexicon.count(phrase) - len(by_title[phrase]) + 1)
                yield from ((each, rarity) for each in by_title[phrase])

    def _by_name(self, chain: Sequence[Candidate], missing: set[str]) -> Iterator[_Link]:
        """A good next step holds query words that the chain lacks, and not those that it began with."""
        onward = self._onward_names(chain[-1])
        self._pool.include(key for keys in onward if len(keys) <= _RARE_NAME for key in keys)
        first, one_word = chain[0].by_term.keys(), self._weight(missing) / len(missing)
        for keys in onward:
            targets = [self._pool.by_key[key] for key in keys if key in self._pool.by_key]
            gains = [self._weight(each.by_term.keys() & missing) for each in targets]
            for target, gain in zip(targets, gains, strict=True):
                rivals = sum(other >= gain for other in gains) + 1 if gain else len(keys)
                apart = 1 - self._weight(target.by_term.keys() & first) / (self._weight(first) or 1)
                adds = (1 + min(1, gain / one_word)) / 2 if gain else 0.5
                rarity = _rarity(math.sqrt(len(keys) * rivals))
                yield _Link("bridged", target, rarity * apart**2 * adds / math.cbrt(len(onward)))

    def _onward_names(self, source: Candidate) -> list[list[int]]:
        """For each name that a hit adds to the query's, the passages that hold it."""
        named = entities.mentioned_in(self._tx, [source.entry.key]).get(source.entry.key, ())
        mentions = entities.rarely_mentioned(self._tx, named, _COMMON_NAME)
        return [
            mentions[entity.id]
            for entity in entities.by_id(self._tx, mentions).values()
            if len(mentions[entity.id]) > 1
            and not self._asked.keys() >= set(titles.key_of(entity.name).split())
        ]

    def _weight(self, terms: Iterable[str]) -> float:
        return sum(self._asked.get(term, 0) for term in terms)


def _leads_on(hit: Candidate) -> bool:
    """A message is left to its conversation, where the speakers' names would link every turn."""
    return hit.weighed > 0 and not hit.entry.place and sureness(hit) >= PLAUSIBLE


def _rarity(passages_with_it: float) -> float:
    """1 for a name that two passages share, and a half for one that twenty do."""
    return 1 / (1 + math.log10(max(passages_with_it, 2) / 2) ** 2)
