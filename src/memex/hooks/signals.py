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
"""Scores these passages, and the nearest others, by meaning: 0 is unrelated, 1 the embedder's floor."""

# How many of a text's terms are looked up, and how many of those are scored.
MAX_LOOKED_UP, MAX_TERMS = 40, 24
# Candidates come from the rarest terms, up to this many passages. Other terms only score them.
MAX_POSTINGS = 600
MAX_PAIRED = 5
CANDIDATES = 24
# Work mostly goes on from the last few conversations, so their outcomes are weighed whatever words they hold.
RECENT_CONVERSATIONS, RECENT_OUTCOMES = 2, 16
MAX_NAMES, STATEMENTS_PER_NAME = 4, 8
# A small knowledge base cannot tell rare words from common ones, so it is taken to have this many more
# passages, of which this share holds each everyday word.
PRIOR_PASSAGES, PRIOR_SHARE = 500, 0.1
# No record holds most of a long prompt, so a prompt counts as its weightiest terms.
TERMS_TO_COVER = 10
# A few records may all bear on a prompt, so a match is compared with the one of this rank. If there are
# fewer, it is compared with the nearness that unrelated texts reach by chance.
BASELINE_RANK, CHANCE_NEARNESS = 5, 0.3
SHORT_QUESTION = 200
# The models were fitted on knowledge bases of up to this many passages, and are not stretched beyond.
MAX_SIZE = 5000
_HOUR = 3_600_000_000


class Candidate:
    """An exchange or another record, with those of its passages that match."""

    def __init__(self, row: Row) -> None:
        self.best = row
        self.prompt_score = self.context_score = self.branch_score = self.meaning = 0.0
        self.matched_terms: set[str] = set()
        self.signals: dict[str, float] = {}
        self.with_vectors = False
        # Set by `judge`: its chance of helping, the threshold for giving it, and each signal's part.
        self.chance, self.needed, self.why = 0.0, 1.0, dict[str, float]()

    @property
    def id(self) -> str:
        return str(self.best["exchange_id"] or self.best["owner_id"])

    @property
    def is_exchange(self) -> bool:
        return bool(self.best["exchange_id"]) or self.best["category"] == categories.SUMMARY

    @property
    def models(self) -> tuple[str, ...]:
        """The names of the models in `SPEAKING` that judge it."""
        if self.is_exchange:
            return "answers", "continues"
        is_raw = self.best["kind"] == "message" or self.best["category"] in categories.TOOL_CALLS
        return ("answers",) if is_raw else ("states",)


class Query:
    """A text's heaviest terms, with their weights.

    `whole` is the weight of a full match, including terms that no passage has.
    """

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

    def share_in(self, matched: Collection[str]) -> float:
        """Return these terms' share of the text's weight, or of a closing question's if higher."""
        share = self._weight_of(matched) / (self.whole or 1)
        if len(self._question) > 2:
            share = max(
                share, self._weight_of(self._question & set(matched)) / self._weight_of(self._question)
            )
        return min(share, 1)

    def _weight_of(self, subset: Collection[str]) -> float:
        return sum(self.all_weights.get(term, 0.0) for term in subset)

    def find(self, tx: Transaction, where: Condition) -> list[int]:
        """Return the keys of passages that have a rare term, or a pair of frequent ones."""
        count = self._lexicon.count
        remaining = sorted(self.weights, key=count)
        lookups: list[str | tuple[str, ...]] = []
        room = float(MAX_POSTINGS)
        while remaining and (count(remaining[0]) <= room or (len(remaining) == 1 and not lookups)):
            room -= count(remaining[0])
            lookups.append(remaining.pop(0))
        # The rare ones may all lie out of scope, so they must not crowd out the pairs.
        room = MAX_POSTINGS / 2
        for term, other in combinations(remaining[:MAX_PAIRED], 2):
            if room > 0:
                room -= count(term) * count(other) / self._lexicon.passages
                lookups.append((term, other))
        return [row["key"] for row in tx.keyword_candidates(lookups, where, CANDIDATES)] if lookups else []


def candidates(
    tx: Transaction, where: Condition, situation: Situation, meaning: Meaning | None = None
) -> tuple[list[Candidate], Query]:
    """Find the records that might bear on a situation, and measure their signals.

    Return them with the prompt as a query.
    """
    lexicon = Lexicon(tx)
    prompt, context = Query(lexicon, situation.prompt), Query(lexicon, "\n".join(situation.earlier))
    branch = Query(lexicon, " ".join(word.text for word in terms.words(situation.branch.rpartition("/")[2])))
    by_name = _passages_about_names(tx, where, situation.prompt)
    keys = {*prompt.find(tx, where), *(context if situation.earlier else branch).find(tx, where), *by_name}
    diaries = recall.latest_diaries(tx, where, situation.branch, RECENT_CONVERSATIONS + 1)
    others = [diary["thread"] for diary in diaries if diary["thread"] != where.parameters["thread"]]
    keys.update(recall.last_outcomes(tx, others[:RECENT_CONVERSATIONS], RECENT_OUTCOMES) if others else ())
    # "Run the tests" is near in meaning to much that was said, and needs none of it.
    nearness = meaning(tx, where, keys) if meaning and prompt.names_a_subject else {}
    by_id: dict[str, Candidate] = {}
    for row in passages(tx, where, keys | nearness.keys()):
        matched = prompt.scorer.by_term(row["terms"], row["length"])
        matched |= {
            term: prompt.all_weights.get(term, 0.0)
            for term in by_name.get(row["key"], set()) - matched.keys()
        }
        score, near = sum(matched.values()), nearness.get(row["key"], 0.0)
        context_score = sum(context.scorer.by_term(row["terms"], row["length"]).values())
        candidate = by_id.setdefault(row["exchange_id"] or row["owner_id"], Candidate(row))
        if (score + context_score / 4, near) > (
            candidate.prompt_score + candidate.context_score / 4,
            candidate.meaning,
        ):
            candidate.best = row
        candidate.matched_terms.update(matched)
        candidate.prompt_score = max(candidate.prompt_score, score)
        candidate.context_score = max(candidate.context_score, context_score)
        candidate.meaning = max(candidate.meaning, near)
        branch_score = sum(branch.scorer.by_term(row["terms"], row["length"]).values())
        candidate.branch_score = max(candidate.branch_score, branch_score)
    _measure_match(by_id.values(), situation, prompt, lexicon, bool(nearness))
    exchanges = [candidate for candidate in by_id.values() if candidate.is_exchange]
    _measure_continuity(tx, exchanges, situation, prompt, context, branch)
    return list(by_id.values()), prompt


def _measure_match(
    gathered: Collection[Candidate], situation: Situation, prompt: Query, lexicon: Lexicon, with_vectors: bool
) -> None:
    """Set the signals of how well each candidate matches the prompt."""
    best_score = max((candidate.prompt_score for candidate in gathered), default=0) or 1
    best_meaning = max((candidate.meaning for candidate in gathered), default=0)
    is_question = "?" in situation.prompt
    is_short_question = is_question and len(situation.prompt) <= SHORT_QUESTION
    coverages = [prompt.share_in(candidate.matched_terms) for candidate in gathered]
    matches = [candidate.meaning for candidate in gathered] if with_vectors else coverages
    baseline = sorted([*matches, *[CHANCE_NEARNESS if with_vectors else 0.0] * BASELINE_RANK], reverse=True)[
        BASELINE_RANK - 1
    ]
    for candidate, covers, match in zip(gathered, coverages, matches, strict=True):
        behind = best_meaning - candidate.meaning if with_vectors else 1 - candidate.prompt_score / best_score
        candidate.with_vectors = with_vectors
        candidate.signals = {
            "base": 1,
            "covers": covers,
            "covers_question": covers if is_short_question else 0.0,
            "repeats": _repetition(candidate, covers),
            "words": math.log1p(candidate.prompt_score),
            "meaning": candidate.meaning,
            "behind": min(behind, 1),
            "ahead": max(match - baseline, 0),
            "length": math.log1p(candidate.best["length"]),
            "question": is_question,
            "prompt_length": math.log1p(prompt.length),
            "size": math.log(min(lexicon.passages, MAX_SIZE) + 10),
        }


def _repetition(candidate: Candidate, covers: float) -> float:
    """Return 1 if the prompt says just what an earlier request said, and nearly 0 if either says more."""
    if candidate.best["category"] != categories.REQUEST:
        return 0
    request_terms = {
        word.term for word in terms.words(candidate.best["text"][:400]) if word.text not in STOP_WORDS
    }
    return covers * (len(request_terms & candidate.matched_terms) / (len(request_terms) or 1)) ** 2


def _measure_continuity(
    tx: Transaction,
    exchanges: list[Candidate],
    situation: Situation,
    prompt: Query,
    context: Query,
    branch: Query,
) -> None:
    """Add the signals of whether the current work continues each exchange."""
    newest = max((candidate.best["at"] for candidate in exchanges), default=0)
    changed = recall.changed_files(tx, [candidate.best["exchange_id"] or "" for candidate in exchanges])
    our_files = {_file_key(path) for path in situation.files}
    opening = 1 / (1 + situation.requests)
    by_thread: dict[str, list[float]] = {}
    files_by_thread: dict[str, set[tuple[str, ...]]] = {}
    for candidate in exchanges:
        paths = changed.get(candidate.best["exchange_id"], ())
        files_by_thread.setdefault(candidate.best["thread"], set()).update(map(_file_key, paths))
        match = candidate.prompt_score / (prompt.whole + 10) + candidate.context_score / (context.whole + 10)
        by_thread.setdefault(candidate.best["thread"], []).append(match**3)  # Cubed, so that the best count.
    total = sum(map(sum, by_thread.values())) + 0.1
    for candidate in exchanges:
        row = candidate.best
        files = files_by_thread[row["thread"]]
        candidate.signals |= {
            "context": math.log1p(candidate.context_score),
            "conversation": sum(by_thread[row["thread"]]) / total,
            "conversation_size": math.log(len(by_thread[row["thread"]])),
            "branch": opening if situation.branch and row["branch"] == situation.branch else 0.0,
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


def _passages_about_names(tx: Transaction, where: Condition, prompt: str) -> Mapping[int, set[str]]:
    """Return the passages that state something about a thing named in the prompt, with its terms."""
    words = [word for word in terms.words(prompt[:400]) if word.text not in STOP_WORDS]
    runs = {
        "".join(word.text for word in run): run
        for start in range(len(words))
        for run in (words[start : start + length] for length in (1, 2, 3))
        if not all(is_common(word.text) for word in run)
    }
    terms_by_key: dict[int, set[str]] = {}
    for name in sorted(recall.known_names(tx, runs), key=len, reverse=True)[:MAX_NAMES]:
        for key in recall.stating(tx, name, where.parameters["now"], STATEMENTS_PER_NAME):
            terms_by_key.setdefault(key, set()).update(word.term for word in runs[name])
    return terms_by_key


def _is_code(identifier: str) -> bool:
    """True for an identifier that is distinctive. Sharing `long-term` or `1.5` proves little."""
    return len(identifier) > 4 and not identifier[1:].replace("-", "").isalpha()
