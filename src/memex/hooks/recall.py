"""Decides whether a prompt or an error is given any reminders, and which. Silence is the default.

For a prompt, `observe` reads the situation, `find_candidates` measures the signals of what might bear on it,
`judge` weighs them by the fitted models, and `choose` picks the few to give. Passages are scored by search's
own BM25 and vectors. The rest of its engine takes longer to import than a whole hook may.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from memex.domain import categories
from memex.domain.hooks import is_agent
from memex.domain.names import id_in
from memex.domain.untrusted import Object
from memex.hooks import context_block
from memex.hooks.context_block import Recalled
from memex.hooks.conversation_notes import work_branch
from memex.hooks.reminders import (
    MAX_FIRST,
    MAX_FOLLOWING,
    exchange_item,
    passage_item,
    read_passages,
    with_changes,
    with_gone_marked,
    with_its_change,
)
from memex.search import fitted_weights, spelling
from memex.search.bm25 import Lexicon, Scorer
from memex.storage import verdicts
from memex.storage.conversations import recall
from memex.storage.conversations.recall import scope_of
from memex.storage.database import Condition, Database, Row, Transaction
from memex.storage.files import removed_code
from memex.text import terms
from memex.text.terms import fold
from memex.text.tokens import ends_of
from memex.text.words import STOP_WORDS, is_common

MAX_PROMPT = 2000
# The conversation so far is its last few turns, and the ends of each.
MAX_TURNS, MAX_TURN = 6, 1000
TAIL_BYTES = 200_000


class Situation(NamedTuple):
    """What an agent is doing when a prompt arrives.

    `earlier` holds the turns before the prompt, and `requests` counts the user's among them.
    """

    prompt: str
    earlier: Sequence[str] = ()
    requests: int = 0
    branch: str = ""
    files: Sequence[str] = ()


def observe(
    tx: Transaction, prompt: str, thread: str, branch: str, editor: str, transcript: str
) -> Situation:
    """Read the conversation so far from its stored turns or, if no answer is stored, its transcript."""
    stored = recall.latest_turns(tx, thread, MAX_TURNS) if thread else []
    turns = [(turn["speaker"], turn["content"]) for turn in stored]
    files = [
        path
        for paths in recall.changed_files(tx, {turn["exchange_id"] for turn in stored}).values()
        for path in paths
    ]
    if transcript and not any(is_agent(speaker) for speaker, _ in turns):
        turns, files, logged_branch = _read_transcript(editor, transcript)
        branch = branch or work_branch(logged_branch)
    if turns and turns[-1][1].strip() == prompt.strip():
        turns.pop()
    turns = turns[-MAX_TURNS:]
    return Situation(
        ends_of(prompt, MAX_PROMPT),
        [ends_of(text, MAX_TURN) for _, text in turns],
        max(sum(not is_agent(speaker) for speaker, _ in turns), bool(turns)),
        branch,
        files,
    )


def _read_transcript(editor: str, transcript: str) -> tuple[list[tuple[str, str]], list[str], str]:
    """Return the last turns of a transcript, without narration, and their changed files and branch."""
    from memex.editors.events import Action, Turn
    from memex.editors.transcripts.logs import last_events

    turns: list[tuple[str, str]] = []
    files, known, narrating = [], dict[str, str](), False
    for event in last_events(editor, transcript, TAIL_BYTES, known=known):
        if isinstance(event, Action):
            files += [path.replace("\\", "/") for path in event.files]
            narrating = bool(turns) and is_agent(turns[-1][0])
        elif isinstance(event, Turn) and not event.abandoned:
            if narrating and is_agent(event.speaker):
                turns.pop()
            turns.append((event.speaker, event.text))
            narrating = False
    return turns, files, known.get("branch", "")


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
# The evidence by spelling from which a foreign passage matches the prompt, and the conversation so far.
MIN_PROMPT_EVIDENCE, MIN_CONTEXT_EVIDENCE = 1.15, 0.5
# The models were fitted on knowledge bases of up to this many passages, and are not stretched beyond.
MAX_SIZE = 5000
_HOUR = 3_600_000_000


class Candidate:
    """An exchange or another record, with those of its passages that match."""

    def __init__(self, row: Row) -> None:
        self.best = row
        self.prompt_score = self.context_score = self.branch_score = self.meaning = 0.0
        self.matched_terms: set[str] = set()
        # If neither it nor the prompt is English: its share of the prompt, by spelling.
        self.spelled: float | None = None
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
        self.spelling = spelling.of_query(lexicon, text)
        self._lexicon = lexicon

    def spelled_in(self, row: Row, min_evidence: float) -> float | None:
        """Return a passage's share of this text, or 0 without enough evidence. None if it is English."""
        if not (overlap := self.spelling and self.spelling.overlap(row["text"], row["terms"])):
            return None
        return min(overlap.share, 1) if overlap.evidence >= min_evidence else 0.0

    def score(self, row: Row) -> float:
        """Return a passage's BM25 score, or the like of it by spelling."""
        spelled = self.spelled_in(row, MIN_CONTEXT_EVIDENCE)
        if spelled is None:
            return sum(self.scorer.by_term(row["terms"], row["length"]).values())
        return spelled * self.whole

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
        rarest = self.spelling.rarest(MAX_POSTINGS) if self.spelling else []
        found = (tx.keyword_candidates(wanted, where, CANDIDATES) for wanted in (lookups, rarest) if wanted)
        return [row["key"] for rows in found for row in rows]


def find_candidates(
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
    for row in read_passages(tx, where, keys | nearness.keys()):
        matched = prompt.scorer.by_term(row["terms"], row["length"])
        matched |= {
            term: prompt.all_weights.get(term, 0.0)
            for term in by_name.get(row["key"], set()) - matched.keys()
        }
        score, near = sum(matched.values()), nearness.get(row["key"], 0.0)
        context_score = context.score(row)
        candidate = by_id.setdefault(row["exchange_id"] or row["owner_id"], Candidate(row))
        if (spelled := prompt.spelled_in(row, MIN_PROMPT_EVIDENCE)) is not None:
            score, candidate.spelled = spelled * prompt.whole, max(spelled, candidate.spelled or 0)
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
    # A foreign passage has no nearness if the model cannot read it, and is then judged as without a model.
    unread = [
        found for found in by_id.values() if found.spelled is not None and found.best["key"] not in nearness
    ]
    _measure_match(unread, situation, prompt, lexicon, False)
    _measure_match(
        [found for found in by_id.values() if found not in unread], situation, prompt, lexicon, bool(nearness)
    )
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
    coverages = [
        prompt.share_in(candidate.matched_terms) if candidate.spelled is None else candidate.spelled
        for candidate in gathered
    ]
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
        for key in recall.passages_about(tx, name, where.parameters["now"], STATEMENTS_PER_NAME):
            terms_by_key.setdefault(key, set()).update(word.term for word in runs[name])
    return terms_by_key


def _is_code(identifier: str) -> bool:
    """True for an identifier that is distinctive. Sharing `long-term` or `1.5` proves little."""
    return len(identifier) > 4 and not identifier[1:].replace("-", "").isalpha()


MAX_ITEMS = 3
# An exchange needs room to read by itself, so a prompt gets few.
MAX_EXCHANGES = 2
# A further exchange needs only these shares: of the first one's score, and of its own threshold.
FOLLOWING_SHARE, MIN_FOLLOWING = 0.15, 0.25


class Models(NamedTuple):
    """Weights by model and signal, and the chance at which each model speaks."""

    weights: Mapping[str, Mapping[str, tuple[float, float]]] = fitted_weights.SPEAKING
    speaks_at: Mapping[str, tuple[float, float]] = fitted_weights.SPEAKS_AT


SHIPPED = Models()


def for_prompt(
    tx: Transaction,
    where: Condition,
    situation: Situation,
    shown: Collection[str] = (),
    limit: int = MAX_ITEMS,
    meaning: Meaning | None = None,
) -> list[Recalled]:
    """Return the reminders for a prompt, best first. What was `shown` already is not given again."""
    gathered, query = find_candidates(tx, where, situation, meaning)
    return select(tx, where, judge(gathered), query, situation.prompt, shown, limit)


def select(
    tx: Transaction,
    where: Condition,
    ranked: Sequence[Candidate],
    query: Query,
    prompt: str,
    shown: Collection[str] = (),
    limit: int = MAX_ITEMS,
) -> list[Recalled]:
    """Return the reminders that these judged candidates give."""
    already_shown = recall.exchanges_of(tx, [id_in(address) for address in shown]) if shown else ()
    chosen = choose(_gone_last(tx, ranked), limit, already_shown)
    items = without_repeats(as_items(tx, where, chosen, query.weights), prompt, shown)
    return with_gone_marked(tx, items[:limit])


def judge(unranked: Iterable[Candidate], models: Models = SHIPPED) -> list[Candidate]:
    """Set each candidate's chance of helping, by the model that favours it, and return them best first."""
    for candidate in unranked:
        column, scores = int(candidate.with_vectors), []
        for name in candidate.models:
            weights = models.weights[name].items()
            parts = {signal: pair[column] * candidate.signals[signal] for signal, pair in weights}
            scores.append((1 / (1 + math.exp(-sum(parts.values()))), models.speaks_at[name][column], parts))
        candidate.chance, candidate.needed, candidate.why = max(scores, key=lambda score: score[0] / score[1])
    return sorted(
        unranked, key=lambda candidate: (-candidate.chance / candidate.needed, -candidate.best["at"])
    )


def _gone_last(tx: Transaction, ranked: Sequence[Candidate]) -> list[Candidate]:
    """Put a likely candidate that names code which is gone behind the other likely ones."""
    likely = [candidate for candidate in ranked if candidate.chance >= candidate.needed]
    names = removed_code.named_in(
        tx,
        [(candidate.best["kind"], candidate.best["folder"], candidate.best["text"]) for candidate in likely],
    )
    lowered = [candidate for candidate, gone_names in zip(likely, names, strict=True) if gone_names]
    return [
        *(candidate for candidate in likely if candidate not in lowered),
        *lowered,
        *ranked[len(likely) :],
    ]


def choose(ranked: Sequence[Candidate], limit: int, already_shown: Collection[str] = ()) -> list[Candidate]:
    """Return the likely statements and then, if the best exchange is likely, one from each conversation.

    The exchanges in `already_shown` are skipped.
    """
    statements = [
        candidate
        for candidate in ranked
        if not candidate.is_exchange and candidate.chance >= candidate.needed
    ]
    exchanges = [
        candidate for candidate in ranked if candidate.is_exchange and candidate.id not in already_shown
    ]
    by_thread: dict[str, Candidate] = {}
    if exchanges and exchanges[0].chance >= exchanges[0].needed:
        min_ratio = max(FOLLOWING_SHARE * exchanges[0].chance / exchanges[0].needed, MIN_FOLLOWING)
        for candidate in exchanges:
            if candidate.chance / candidate.needed >= min_ratio:
                by_thread.setdefault(candidate.best["thread"], candidate)
    return [*statements, *list(by_thread.values())[: max(MAX_EXCHANGES, limit - 1)]][:limit]


def as_items(
    tx: Transaction, where: Condition, chosen: Iterable[Candidate], weights: Mapping[str, float]
) -> list[Recalled]:
    """Turn candidates into items that make sense by themselves. A changed one follows its change."""
    items = list[Recalled]()
    for candidate in chosen:
        row, length = candidate.best, MAX_FOLLOWING if items else MAX_FIRST
        chance, why = round(candidate.chance, 3), reasons(candidate)
        turns = recall.exchange(tx, row["exchange_id"]) if row["exchange_id"] else []
        if len(turns) == 1 and not is_agent(row["speaker"]) and row["text"].endswith("?"):
            continue  # It was never answered.
        recalled = (
            exchange_item(tx, row, turns, weights, length) if turns else passage_item(row, weights, length)
        )
        keys = [row["key"], *(recall.keys_of(tx, [turns[0]["id"]]) if turns else ())]
        changes = verdicts.chains(tx, keys, where.parameters["now"])
        items += with_its_change(tx, where, recalled._replace(score=chance, why=why), changes, keys)
    return items


def reasons(candidate: Candidate) -> dict[str, float]:
    """Return each signal's part in a candidate's score, without those that round to zero."""
    return {signal: round(part, 2) for signal, part in candidate.why.items() if abs(part) >= 0.005}


def without_repeats(items: Iterable[Recalled], prompt: str, shown: Collection[str]) -> list[Recalled]:
    """Drop what repeats the prompt, an earlier item, or what the conversation was already given."""
    asked, seen, kept = fold(prompt), list[str](), []
    # A question that holds a fact's very words is answered by it.
    repeatable = ("message",) if asked.rstrip().endswith("?") else ("fact", "message")
    for recalled in items:
        text = fold(recalled.content)
        if any(known in text or text in known for known in seen):
            continue
        seen.append(text)
        if recalled.uri not in shown and not (text in asked and recalled.type in repeatable):
            kept.append(recalled)
    return kept


def answer_prompt(db: Database, request: Object, meaning: Meaning | None = None) -> list[Recalled]:
    """Return the reminders for a prompt, within its token budget. `Hook._request` builds the request."""
    with db.read() as tx:
        fields = (request[name] for name in ("prompt", "thread", "branch", "editor", "transcript"))
        current = observe(tx, *fields)
        reminders = for_prompt(tx, scope_of(request), current, request["shown"], meaning=meaning)
    return context_block.fit_in_order(reminders, request["tokens"])


MAX_NOTES, MAX_NOTES_READ = 2, 8
# A note must hold this share of the diagnostic's uncommon words.
MIN_NOTE_SHARE = 0.6
# A single word identifies an error only if it is as long as EADDRINUSE, stemmed.
MIN_LONE_TERM = 9


def answer_error(tx: Transaction, where: Condition, uri: str, diagnostic: str) -> list[Recalled]:
    """Return how this same error was fixed or, failing that, what a person or an agent noted about it."""
    if fixes := [row for row in recall.with_uri(tx, where, uri) if row["stage"] == categories.FIXED]:
        return [passage_item(row)._replace(why={"fix": 1}) for row in fixes]
    words = (word for word in terms.words(diagnostic) if word.text not in STOP_WORDS and word.text != "error")
    distinctive = {word.term for word in words if not (is_common(word.text) or word.text.isdigit())}
    longest = sorted(sorted(distinctive), key=len, reverse=True)[:2]
    if not longest or (len(longest) == 1 and len(longest[0]) < MIN_LONE_TERM):
        return []
    matches = tx.keyword_candidates([tuple(longest)], where & recall.IS_REMARK, MAX_NOTES_READ)
    notes = [
        row
        for row in reversed(read_passages(tx, where, [row["key"] for row in matches]))
        if len(distinctive.intersection(row["terms"].split())) >= MIN_NOTE_SHARE * len(distinctive)
    ]
    weights = dict.fromkeys(longest, 1.0)
    items = with_changes(
        tx, where, notes[:MAX_NOTES], lambda row: passage_item(row, weights)._replace(why={"note": 1})
    )
    return items[:MAX_NOTES]
