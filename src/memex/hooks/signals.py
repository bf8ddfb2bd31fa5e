"""Finds what might bear on a situation, and measures the signals that `search/model.py` weighs.

Passages are scored by search's own BM25 and vectors. The rest of its engine takes longer to import than a
whole hook may.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from itertools import combinations
from pathlib import Path

from memex.domain import categories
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
MAX_NAMES, STATEMENTS_A_NAME = 4, 8
# A small knowledge base cannot tell rare words from common ones, so it is taken to have this many more
# passages, of which this share holds each everyday word.
PRIOR_PASSAGES, PRIOR_SHARE = 500, 0.1
# No record holds most of a long prompt, so a prompt counts as its weightiest terms.
TERMS_TO_COVER = 10
_HOUR = 3_600_000_000


class Candidate:
    """An exchange or another record, with those of its passages that match."""

    def __init__(self, row: Row) -> None:
        self.best = row
        self.prompt_score = self.context_score = self.branch_score = self.meaning = 0.0
        self.held: set[str] = set()
        self.signals: dict[str, float] = {}
        # What `recall.judge` makes of it.
        self.chance, self.why = 0.0, dict[str, float]()

    @property
    def is_exchange(self) -> bool:
        return bool(self.best["exchange_id"]) or self.best["category"] == categories.SUMMARY


class Query:
    """A text's weightiest terms. `whole` is what a full match would hold, absent terms included."""

    def __init__(self, lexicon: Lexicon, text: str) -> None:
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
        self.weights = {term: weights[term] for term in list(filter(lexicon.count, ranked))[:MAX_TERMS]}
        self.scorer = Scorer(lexicon, self.weights)
        self._lexicon = lexicon

    def find(self, tx: Transaction, where: Condition) -> list[int]:
        """Propose passages by the rare terms alone, and by frequent ones only in pairs."""
        count = self._lexicon.count
        waiting = sorted(self.weights, key=count)
        finders: list[str | tuple[str, ...]] = []
        room = float(MAX_POSTINGS)
        while waiting and (count(waiting[0]) <= room or (len(waiting) == 1 and not finders)):
            room -= count(waiting[0])
            finders.append(waiting.pop(0))
        room = (
            MAX_POSTINGS / 2
        )  # The rare ones may all lie out of scope, so they must not crowd out the pairs.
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
    _measure_match(found.values(), situation, prompt, bool(nearness))
    exchanges = [candidate for candidate in found.values() if candidate.is_exchange]
    _measure_continuity(tx, exchanges, situation, prompt, context, branch)
    return list(found.values()), prompt


def passages(tx: Transaction, where: Condition, keys: Collection[int]) -> list[Row]:
    """Read passages. A hook has no time to index a vault, so notes whose files have changed are left out."""
    rows = recall.passages(tx, where, keys)
    if notes := {row["owner_id"] for row in rows if row["vault_id"]}:
        notes -= {file["source_id"] for file in recall.note_files(tx, notes) if _is_unchanged(file)}
        elsewhere = recall.vaults_elsewhere(tx)
        notes -= {row["owner_id"] for row in rows if row["vault_id"] in elsewhere}
    return [row for row in rows if row["owner_id"] not in notes]


def _measure_match(found: Collection[Candidate], situation: Situation, prompt: Query, vectors: bool) -> None:
    best_score = max((candidate.prompt_score for candidate in found), default=0) or 1
    best_meaning = max((candidate.meaning for candidate in found), default=0)
    is_question, prompt_length = "?" in situation.prompt, math.log1p(prompt.length)
    for candidate in found:
        row, held = candidate.best, candidate.held
        covers = min(sum(prompt.all_weights.get(term, 0.0) for term in held) / (prompt.whole or 1), 1)
        is_raw = row["kind"] == "message" or row["category"] in categories.TOOL_CALLS
        behind = best_meaning - candidate.meaning if vectors else 1 - candidate.prompt_score / best_score
        candidate.signals = {
            "base": 1,
            "covers": covers,
            "covers_question": covers * is_question,
            "words": math.log1p(candidate.prompt_score),
            "fills": min(2 * len(held) / (row["length"] + 2), 1),
            "identifier": any(term.startswith(terms.EXACT) for term in held),
            "behind": min(behind, 1),
            "meaning": candidate.meaning,
            "above_floor": max(candidate.meaning - 1, 0),
            "with_vectors": vectors,
            "question": is_question,
            "prompt_length": prompt_length,
            "raw": is_raw,
            "raw_prompt_length": is_raw * prompt_length,
        }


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
    for candidate in found:
        match = candidate.prompt_score / (prompt.whole + 10) + candidate.context_score / (context.whole + 10)
        by_thread.setdefault(candidate.best["thread"], []).append(match**3)  # Cubed, so that the best count.
    total = sum(map(sum, by_thread.values())) + 0.1
    for candidate in found:
        row = candidate.best
        files = set(map(_file_key, changed.get(row["exchange_id"], ())))
        candidate.signals |= {
            "context": math.log1p(candidate.context_score),
            "conversation": sum(by_thread[row["thread"]]) / total,
            "conversation_size": math.log(len(by_thread[row["thread"]])),
            "branch": opening * (bool(situation.branch) and row["branch"] == situation.branch),
            "branch_words": candidate.branch_score / (branch.whole + 5),
            "files": len(files & our_files) / math.sqrt(len(files) * len(our_files) or 1),
            "changed_files": bool(files),
            "age": math.log1p((newest - row["at"]) / _HOUR),
            "summary": row["category"] == categories.SUMMARY,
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


def _is_unchanged(file: Row) -> bool:
    try:
        status = Path(file["root"], file["path"]).stat()
    except OSError:
        return False
    return bool(file["stamp"] == f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size}")
