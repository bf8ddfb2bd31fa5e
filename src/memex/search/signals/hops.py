"""Signals for questions that need a chain of records, linked by titles and shared names."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from memex.search.bm25 import Lexicon
from memex.search.query import Query
from memex.search.ranking import PLAUSIBLE, Candidate, Fusion, Pool, evidence_level, top_candidates
from memex.storage.database import Transaction
from memex.storage.graph import entities
from memex.storage.records import passages
from memex.text import terms as text_terms

MAX_ROUNDS = 4
MAX_LEADERS = 3
MAX_TITLES_FOLLOWED = 100
_LINK_SIGNALS = ("linked", "bridged")
MIN_CONVINCING_SHARE = 0.3
_ANSWERED_DISCOUNT = 0.7
_MAX_PHRASE_WORDS, _TELLING_WORDS = 5, 4
# A rare name brings its passages into the pool. A commoner one links only those that are there already.
_RARE_NAME, _COMMON_NAME = 10, 200


class _Link(NamedTuple):
    signal: str
    target: Candidate
    share: float


class Hops:
    """Follows titles and shared names from the best hits, for questions that need a chain of records.

    A link closes a share of the gap between a passage and the hit that led to it, so it never overtakes that
    hit.
    """

    def __init__(self, tx: Transaction, query: Query, pool: Pool, lexicon: Lexicon, fusion: Fusion) -> None:
        self._tx, self._query, self._pool, self._lexicon, self._fusion = tx, query, pool, lexicon, fusion
        self._query_weights = {word.term: lexicon.weight(word.term) for word in query.words}
        self._count_with_all = cache(tx.count_passages_with)
        self._has_titles = passages.any_titled(tx)
        # For each passage that was reached, the hits that led to it.
        self._chains: dict[int, list[Candidate]] = {}

    def add_signals(self) -> None:
        """Mark the passages whose title the query names, then follow links from the best hits in rounds."""
        if self._has_titles:
            for candidate, rarity in self._titles_in(self._query.every_term):
                candidate.signals["title"] = rarity
        if all(candidate.entry.place for candidate in self._pool.candidates):
            return
        followed: set[int] = set()
        for _ in range(MAX_ROUNDS):
            self._fusion.weigh(self._pool.candidates)
            leaders = top_candidates(self._pool.candidates, MAX_LEADERS)
            sources = [
                candidate
                for candidate in leaders
                if candidate.entry.key not in followed and _is_worth_following(candidate)
            ]
            if not sources:
                return
            followed.update(candidate.entry.key for candidate in sources)
            for source in sources:
                self._follow(source, leaders[0])

    def _follow(self, source: Candidate, top: Candidate) -> None:
        """Give each passage that `source` links to a signal, unless it has a stronger one."""
        lead = math.sqrt(source.base_score / top.base_score)
        chain = [*self._chains.get(source.entry.key, ()), source]
        owners = {candidate.entry.owner_id for candidate in chain}
        missing = self._query_weights.keys() - {term for candidate in chain for term in candidate.by_term}
        links = list(self._by_title(source))
        if missing and self._query_weights.keys() - top.by_term.keys():
            links += self._by_name(chain, missing)
        else:  # The question may well be answered, so only a title leads on, and less far.
            lead *= _ANSWERED_DISCOUNT
        for signal, target, share in links:
            value = lead * share * (source.base_score - self._fusion.total(target, without=_LINK_SIGNALS))
            earlier = max(target.signals.get(name, 0) for name in _LINK_SIGNALS)
            if target.entry.owner_id not in owners and value > earlier:
                target.signals |= dict.fromkeys(_LINK_SIGNALS, 0.0) | {signal: value}
                self._chains[target.entry.key] = chain
                if share >= MIN_CONVINCING_SHARE:
                    target.evidence["hop"] = PLAUSIBLE

    def _by_title(self, source: Candidate) -> Iterator[_Link]:
        """Yield a link to each passage whose title this one names."""
        if self._has_titles:
            for target, rarity in self._titles_in(source.entry.terms.split()[: source.entry.length]):
                yield _Link("linked", target, rarity)

    def _titles_in(self, terms: Sequence[str]) -> Iterator[tuple[Candidate, float]]:
        """Yield each passage whose title the terms name, with its rarity. The longest title counts."""
        keys = passages.titled(
            self._tx, text_terms.title_keys_in(terms), self._pool.where, MAX_TITLES_FOLLOWED
        )
        self._pool.include(keys)
        by_title: dict[str, list[Candidate]] = {}
        for candidate in self._pool.candidates:
            if candidate.entry.title and candidate.entry.revision_id in keys.values():
                by_title.setdefault(" ".join(text_terms.title_terms(candidate.entry.title)), []).append(
                    candidate
                )
        text = f" {' '.join(terms)} "
        for phrase in sorted(by_title, key=len, reverse=True):
            if f" {phrase} " in text:
                text = text.replace(f" {phrase} ", " | ")
                rarity = _rarity(self._count_naming(phrase) - len(by_title[phrase]) + 1)
                yield from ((candidate, rarity) for candidate in by_title[phrase])

    def _count_naming(self, title: str) -> int:
        """Count the passages that name a title. For a long one, its longest words are enough and quicker."""
        if len(terms := title.split()) <= _MAX_PHRASE_WORDS:
            return self._lexicon.count(title)
        return self._count_with_all(tuple(sorted(terms, key=len)[-_TELLING_WORDS:]))

    def _by_name(self, chain: Sequence[Candidate], missing: set[str]) -> Iterator[_Link]:
        """Yield links to passages that share a name with the chain's last hit.

        A link is strong if it adds query words that the chain lacks, and repeats few of those that it began
        with.
        """
        new_names = self._new_names(chain[-1])
        self._pool.include(key for keys in new_names if len(keys) <= _RARE_NAME for key in keys)
        first, one_word = chain[0].by_term.keys(), self._weight(missing) / len(missing)
        for keys in new_names:
            targets = [self._pool.by_key[key] for key in keys if key in self._pool.by_key]
            gains = [self._weight(candidate.by_term.keys() & missing) for candidate in targets]
            for target, gain in zip(targets, gains, strict=True):
                rivals = sum(other >= gain for other in gains) + 1 if gain else len(keys)
                apart = 1 - self._weight(target.by_term.keys() & first) / (self._weight(first) or 1)
                adds = (1 + min(1, gain / one_word)) / 2 if gain else 0.5
                rarity = _rarity(math.sqrt(len(keys) * rivals))
                yield _Link("bridged", target, rarity * apart**2 * adds / math.cbrt(len(new_names)))

    def _new_names(self, source: Candidate) -> list[list[int]]:
        """Return, for each name that a hit has and the query lacks, the passages that mention it."""
        named = entities.mentioned_in(self._tx, [source.entry.key]).get(source.entry.key, ())
        mentions = entities.rarely_mentioned(self._tx, named, _COMMON_NAME)
        return [
            mentions[entity.id]
            for entity in entities.by_id(self._tx, mentions).values()
            if len(mentions[entity.id]) > 1
            and not self._query_weights.keys() >= set(text_terms.title_key(entity.name).split())
        ]

    def _weight(self, terms: Iterable[str]) -> float:
        return sum(self._query_weights.get(term, 0) for term in terms)


def _is_worth_following(hit: Candidate) -> bool:
    """True for a plausible hit that is no message. Speakers' names would link every turn."""
    return hit.base_score > 0 and not hit.entry.place and evidence_level(hit) >= PLAUSIBLE


def _rarity(passages_with_it: float) -> float:
    """Return 1 for a name that two passages share, and a half for one that twenty do."""
    return 1 / (1 + math.log10(max(passages_with_it, 2) / 2) ** 2)
