"""Finds what might bear on a situation, and measures the signals that `search/model.py` weighs.

Passages are scored by search's own BM25 and vectors. The rest of its engine takes longer to import than a
whole hook may.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from itertools import combinations

from memex.domain import categories
from memex.hooks.items import passages
from memex.hooks.situation import Situation
from memex.search.bm25 import Lexicon, Scorer
from memex.storage import recall
from memex.storage.database import Condition, Row, Transaction
from memex.text import terms
from memex.text.words import STOP_WORDS, is_common

Meaning = Callable[[Transaction, Condition, Collection[int]], Mapping[int, float]]
"""Gives the nearness to the prompt of these passages and of the nearest others: 0 is chance, 1 the floor."""

# How many of a text's terms are looked up, and how many of those are scored.
MAX_LOOKED_UP, MAX_TERMS = 40, 24
# The rarest terms find candidates until they have named this many passages. The rest only score them.
MAX_POSTINGS = 600
MAX_PAIRED = 5
CANDIDATES = 24
# Work mostly goes on from the last few conversations, so their outcomes are weighed whatever words they hold.
RECENT_CONVERSATIONS, RECENT_OUTCOMES = 2, 16
MAX_NAMES, STATEMENTS_A_NAME = 4, 8
# A small knowledge base cannot tell rare words from common ones, so it is taken to have this many more
# passages, of which this share holds each everyday word.
PRIOR_PASSAGES, PRIOR_SHARE = 500, 0.1
# No record holds most of a long prompt, so a prompt counts as its weightiest terms.
TERMS_TO_COVER = 10
# A few records may all bear on a prompt, so a match is compared with the one of this rank. If there are not
# so many, that one is as near in meaning as unrelated texts are by chance.
RIVAL, BY_CHANCE = 5, 0.3
SHORT_QUESTION = 200
# The models were fitted on knowledge bases of up to this many passages, and are not stretched beyond.
MAX_SIZE = 5000
_HOUR = 3_600_000_000


class Candidate:
    """An exchange or another record, with those of its passages that match."""

    def __init__(self, row: Row) -> None:
        self.best = row
        self.prompt_score = self.context_score = self.branch_score = self.meaning = 0.0
        self.held: set[str] = set()
        self.signals: dict[str, float] = {}
        self.with_vectors = False
        # What `recall.judge` makes of it.
        self.chance, self.needed, self.why = 0.0, 1.0, dict[str, float]()

    @property
    def id(self) -> str:
        return str(self.best["exchange_id"] or self.best["owner_id"])

    @property
    def is_exchange(self) -> bool:
        return bool(self.best["exchange_id"]) or self.best["category"] == categories.SUMMARY

    @property
    def models(self) -> tuple[str, ...]:
        """The names of those in `SPEAKING` that judge it."""
        if self.is_exchange:
            return "answers", "continues"
        is_raw = self.best["kind"] == "message" or self.best["category"] in categories.TOOL_CALLS
        return ("answers",) if is_raw else ("states",)


class Query:
    """A text's weightiest terms. `whole` is what a full match would hold, absent terms included."""

    def __init__(self, lexicon: Lexicon, text: str) -> None:
        lines = list(dict.fromkeys(text.strip().split("\n")))  # A pasted log repeats itself.
        text = "\n".join(lines)
        words = [word for word in terms.words(text) if word.text not in STOP_WORDS]
        common = {word.term for word in words if is_common(word.text) or is_common(word.term)}
        counts = Counter(word.term for word in words if not (word.text.isdigit() and len(word.text) < 3))
        counts.update(term for term in terms.identifiers(text) if _is_code(term))
        weights = {}
        for term in sorted(counts, key=lambda term: (term in common, -counts[term]))[:MAX_LOOKED_UP]:
            holding = lexicon.count(term) + 1 + (PRIOR_PASSAGES * PRIOR_SHARE if term in common else 0)
            weights[term] = math.log(1 + (lexicon.passages + PRIOR_PASSAGES) / holding) * (
                1 + math.log(counts[term])
            )
        ranked = sorted(weights, key=weights.__getitem__, reverse=True)
        self.length = counts.total()
        self.names_a_subject = not common.issuperset(counts)
        self.whole = sum(weights[term] for term in ranked[:TERMS_TO_COVER])
        self.all_weights = weights
        closing = terms.words(lines[-1]) if len(lines) > 1 and lines[-1].endswith("?") else ()
        self._question = weights.keys() & {word.term for word in closing}
        self.weights = {term: weights[term] for term in list(filter(lexicon.count, ranked))[:MAX_TERMS]}
        self.scorer = Scorer(lexicon, self.weights)
        self._lexicon = lexicon

    def share_in(self, held: Collection[str]) -> float:
        """Return the share of weight that these terms have in the text, or in a question that closes it."""
        share = self._weight_of(held) / (self.whole or 1)
        if len(self._question) > 2:
            share = max(share, self._weight_of(self._question & set(held)) / self._weight_of(self._question))
        return min(share, 1)

    def _weight_of(self, some: Collection[str]) -> float:
        return sum(self.all_weights.get(term, 0.0) for term in some)

    def find(self, tx: Transaction, where: Condition) -> list[int]:
        """Propose passages by the rare terms alone, and by frequent ones only in pairs."""
        count = self._lexicon.count
        waiting = sorted(self.weights, key=count)
        finders: list[str | tuple[str, ...]] = []
        room = float(MAX_POSTINGS)
        while waiting and (count(waiting[0]) <= room or (len(waiting) == 1 and not finders)):
            room -= count(waiting[0])
            finders.append(waiting.pop(0))
        # The rare ones may all lie out of scope, so they must not crowd out the pairs.
        room = MAX_POSTINGS / 2
        for term, other in combinations(waiting[:MAX_PAIRED], 2):
            if room > 0:
                room -= count(term) * count(other) / self._lexicon.passages
                finders.append((term, other))
        return [row["key"] for row in tx.keyword_candidates(finders, where, CANDIDATES)] if finders else []


def candidates(
    tx: Transaction, where: Condition, situation: Situation, meaning: Meaning | None = None
) -> tuple[list[Candidate], Query]:
    """Return the candidates with their signals, and the prompt as a query."""
    lexicon = Lexicon(tx)
    prompt, context = Query(lexicon, situation.prompt), Query(lexicon, "\n".join(situation.earlier))
    branch = Query(lexicon, " ".join(word.text for word in terms.words(situation.branch.rpartition("/")[2])))
    by_name = _stated_of_names(tx, where, situation.prompt)
    keys = {*prompt.find(tx, where), *(context if situation.earlier else branch).find(tx, where), *by_name}
    diaries = recall.latest_diaries(tx, where, situation.branch, RECENT_CONVERSATIONS + 1)
    others = [diary["thread"] for diary in diaries if diary["thread"] != where.parameters["thread"]]
    keys.update(recall.last_outcomes(tx, others[:RECENT_CONVERSATIONS], RECENT_OUTCOMES) if others else ())
    # "Run the tests" is near in meaning to much that was said, and needs none of it.
    nearness = meaning(tx, where, keys) if meaning and prompt.names_a_subject else {}
    found: dict[str, Candidate] = {}
    for row in passages(tx, where, keys | nearness.keys()):
        matched = prompt.scorer.by_term(row["terms"], row["length"])
        matched |= {
            term: prompt.all_weights.get(term, 0.0)
            for term in by_name.get(row["key"], set()) - matched.keys()
        }
        score, near = sum(matched.values()), nearness.get(row["key"], 0.0)
        context_score = sum(context.scorer.by_term(row["terms"], row["length"]).values())
        candidate = found.setdefault(row["exchange_id"] or row["owner_id"], Candidate(row))
        if (score + context_score / 4, near) > (
            candidate.prompt_score + candidate.context_score / 4,
            candidate.meaning,
        ):
            candidate.best = row
        candidate.held.update(matched)
        candidate.prompt_score = max(candidate.prompt_score, score)
        candidate.context_score = max(candidate.context_score, context_score)
        candidate.meaning = max(candidate.meaning, near)
        branch_score = sum(branch.scorer.by_term(row["terms"], row["length"]).values())
        candidate.branch_score = max(candidate.branch_score, branch_score)
    _measure_match(found.values(), situation, prompt, lexicon, bool(nearness))
    exchanges = [candidate for candidate in found.values() if candidate.is_exchange]
    _measure_continuity(tx, exchanges, situation, prompt, context, branch)
    return list(found.values()), prompt


def _measure_match(
    found: Collection[Candidate], situation: Situation, prompt: Query, lexicon: Lexicon, with_vectors: bool
) -> None:
    best_score = max((candidate.prompt_score for candidate in found), default=0) or 1
    best_meaning = max((candidate.meaning for candidate in found), default=0)
    is_question = "?" in situation.prompt
    coverages = [prompt.share_in(candidate.held) for candidate in found]
    matches = [candidate.meaning for candidate in found] if with_vectors else coverages
    usual = sorted([*matches, *[BY_CHANCE * with_vectors] * RIVAL], reverse=True)[RIVAL - 1]
    for candidate, covers, match in zip(found, coverages, matches, strict=True):
        behind = best_meaning - candidate.meaning if with_vectors else 1 - candidate.prompt_score / best_score
        candidate.with_vectors = with_vectors
        candidate.signals = {
            "base": 1,
            "covers": covers,
            "covers_question": covers * (is_question and len(situation.prompt) <= SHORT_QUESTION),
            "repeats": _repetition(candidate, covers),
            "words": math.log1p(candidate.prompt_score),
            "meaning": candidate.meaning,
            "behind": min(behind, 1),
            "ahead": max(match - usual, 0),
            "length": math.log1p(candidate.best["length"]),
            "question": is_question,
            "prompt_length": math.log1p(prompt.length),
            "size": math.log(min(lexicon.passages, MAX_SIZE) + 10),
        }


def _repetition(candidate: Candidate, covers: float) -> float:
    """Return 1 if the prompt says just what an earlier request said, and nearly 0 if either says more."""
    if candidate.best["category"] != categories.REQUEST:
        return 0
    own = {word.term for word in terms.words(candidate.best["text"][:400]) if word.text not in STOP_WORDS}
    return covers * (len(own & candidate.held) / (len(own) or 1)) ** 2


def _measure_continuity(
    tx: Transaction,
    found: list[Candidate],
    situation: Situation,
    prompt: Query,
    context: Query,
    branch: Query,
) -> None:
    newest = max((candidate.best["at"] for candidate in found), default=0)
    changed = recall.changed_files(tx, [candidate.best["exchange_id"] or "" for candidate in found])
    our_files = {_file_key(path) for path in situation.files}
    opening = 1 / (1 + situation.requests)
    by_thread: dict[str, list[float]] = {}
    files_by_thread: dict[str, set[tuple[str, ...]]] = {}
    for candidate in found:
        paths = changed.get(candidate.best["exchange_id"], ())
        files_by_thread.setdefault(candidate.best["thread"], set()).update(map(_file_key, paths))
        match = candidate.prompt_score / (prompt.whole + 10) + candidate.context_score / (context.whole + 10)
        by_thread.setdefault(candidate.best["thread"], []).append(match**3)  # Cubed, so that the best count.
    total = sum(map(sum, by_thread.values())) + 0.1
    for candidate in found:
        row = candidate.best
        files = files_by_thread[row["thread"]]
        candidate.signals |= {
            "context": math.log1p(candidate.context_score),
            "conversation": sum(by_thread[row["thread"]]) / total,
            "conversation_size": math.log(len(by_thread[row["thread"]])),
            "branch": opening * (bool(situation.branch) and row["branch"] == situation.branch),
            "on_a_branch": bool(situation.branch),
            "branch_words": candidate.branch_score / (branch.whole + 5),
            "files": len(files & our_files) / math.sqrt(len(files) * len(our_files) or 1),
            "changed_files": row["exchange_id"] in changed,
            "age": math.log1p((newest - row["at"]) / _HOUR),
            "summary": row["category"] == categories.SUMMARY,
            "plan": row["category"] == categories.PLAN,
            "opening": opening,
        }


def _file_key(path: str) -> tuple[str, ...]:
    """Return a file's name with its directory, which an absolute and a relative path share."""
    return tuple(path.split("/")[-2:])


def _stated_of_names(tx: Transaction, where: Condition, prompt: str) -> Mapping[int, set[str]]:
    """Return the passages that state something of a thing that the prompt names, with that name's terms."""
    words = [word for word in terms.words(prompt[:400]) if word.text not in STOP_WORDS]
    runs = {
        "".join(word.text for word in run): run
        for start in range(len(words))
        for run in (words[start : start + length] for length in (1, 2, 3))
        if not all(is_common(word.text) for word in run)
    }
    found: dict[int, set[str]] = {}
    for name in sorted(recall.known_names(tx, runs), key=len, reverse=True)[:MAX_NAMES]:
        for key in recall.stating(tx, name, where.parameters["now"], STATEMENTS_A_NAME):
            found.setdefault(key, set()).update(word.term for word in runs[name])
    return found


def _is_code(identifier: str) -> bool:
    """Sharing `long-term` or `1.5` proves little."""
    return len(identifier) > 4 and not identifier[1:].replace("-", "").isalpha()
