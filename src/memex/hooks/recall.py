"""What bears on a prompt, by keywords and the graph.

Importing the search engine takes longer than a whole hook may. Nobody asked for these results either, so the
bar is higher than a search's: sharing a word that any prompt might hold is no reason to speak.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from memex.domain import categories
from memex.domain.hooks import is_agent
from memex.domain.names import fact_address, source_address
from memex.hooks.context_block import Recalled
from memex.storage import postings, properties, recall
from memex.storage.database import Condition, Row, Transaction
from memex.text import terms
from memex.text.words import EVERYDAY_WORDS, STOP_WORDS, word_set

_OF_ANY_TASK = word_set(
    """
    app bug build check class code command commit component connect continue create current decide decided
    decision delete done endpoint error explain fail failed failing fails failure file files fix fixed
    function go going hello implement install issue just let's lets list method ok okay page project remember
    remove repo review running service store test tests thanks things update used user uses using value
    works write
    """
)
_COMMON_WEIGHT = 0.3
# No memory holds most of a long prompt, so a prompt counts as at most this many words.
_LONG_PROMPT = 8
_MOST_WORDS = 48
# The rarest words find candidates until they have named this many passages. The rest only score them.
_POSTINGS = 250
_MOST_PAIRED = 5
_CANDIDATES = 20
_STATING_A_NAME = 8
_MOST_NAMES = 4
_GAP = 0.5
_SURE = 0.7
_MOST_TURNS = 2
_LONGEST_CHAIN = 5
_DISTILLED = ("fact", "feedback", "episode")
# The share of a prompt that is enough, where it is less than usual.
_ENOUGH = {"fact": 0.2, "feedback": 0.2}
_BOOSTS = {"feedback": 1.4, "fact": 1.25, "episode": 1.2}
_LONGEST_EXCERPT = 700
_TASK_DAYS, _DAY = 14, 86_400_000_000
_MOST_TASKS, _MOST_CHOICES = 3, 10


class _Word(NamedTuple):
    text: str
    common: bool
    frequency: int
    rarity: float


def for_prompt(tx: Transaction, where: Condition, prompt: str) -> list[Recalled]:
    """Best first."""
    total = properties.counter(tx, "passages")
    asked = _words_of(tx, prompt, total)
    exact = [term for term in terms.identifiers(prompt)[:_MOST_WORDS] if _is_code(term)]
    by_graph = _stated_of_names(tx, where, prompt)
    wanted = [*_finders(asked, total), *exact]
    keys = [row["key"] for row in tx.keyword_candidates(wanted, where, _CANDIDATES)] if wanted else []
    found: list[tuple[Row, float]] = []
    weight, rarity = _weight(asked.values()), _rarity(asked.values())
    telling_asked = sum(not word.common for word in asked.values())
    for row in passages(tx, where, [*keys, *by_graph]):
        held = set(row["terms"].split())
        shared = [
            word for term, word in asked.items() if term in held or term in by_graph.get(row["key"], ())
        ]
        identifiers = len(held.intersection(exact))
        share = _weight(shared) / min(weight, _LONG_PROMPT) if shared else 0
        telling = sum(not word.common for word in shared)
        if row["kind"] not in _DISTILLED:  # Turns and documents are many and wordy, so must share more.
            bears = share >= (0.3 if identifiers else 0.5) and telling >= min(2, len(asked))
        elif is_signal(row):
            bears = bool(identifiers) or (share >= 0.25 and telling >= max(min(2, telling_asked), 1))
        elif telling:
            bears = bool(identifiers) or share >= (
                0.15 if row["key"] in by_graph else _ENOUGH.get(row["kind"], 0.25)
            )
        else:
            bears = bool(identifiers) or (len(shared) == len(asked) > 1)
        if bears:
            score = (_rarity(shared) / rarity + identifiers / 4) * _BOOSTS.get(row["kind"], 1)
            found.append((row | {"text": _excerpt(row["text"], shared)}, score))
    found.sort(key=lambda each: (-each[1], -each[0]["at"]))
    return changes_first(tx, where, [(row, score) for row, score in found if score >= _GAP * found[0][1]])


def changes_first(tx: Transaction, where: Condition, scored: Iterable[tuple[Row, float]]) -> list[Recalled]:
    """What was changed follows the turn that changed it, which may need it to make sense."""
    found: dict[str, Recalled] = {}
    for row, score in scored:
        each = item(row, score)
        if not (change := _last_change(tx, row)):
            found.setdefault(each.uri, each)
        elif later := with_ids(tx, where, [change]):
            found.setdefault(later[0].uri, later[0]._replace(score=each.score))
            if not is_agent(row["speaker"] or ""):
                found[each.uri] = each._replace(label=f"{each.label}, since changed")
    return list(found.values())


def for_error(tx: Transaction, where: Condition, uri: str, error: str) -> list[Recalled]:
    """How this very error was fixed; failing that, what people and agents noted about it."""
    if known := [item(row, 1.0) for row in recall.with_uri(tx, where, uri) if row["stage"] != "open"]:
        return known
    noted = Condition("e.kind IN :kinds AND COALESCE(e.uri, '') NOT LIKE 'error:%'", {"kinds": _DISTILLED})
    return [each for each in for_prompt(tx, where & noted, error) if each.score >= _SURE][:2]


def brief(tx: Transaction, where: Condition) -> list[Recalled]:
    """The last diary, what this conversation has settled, recent tasks, and the project's decisions."""
    project, thread, now = (where.parameters[name] for name in ("project", "thread", "now"))
    rows = []
    if diary := recall.latest_diary(tx, project, thread):
        if diary.pop("category") == categories.OUTLINE:
            diary["text"] = summary_of(recall.turns(tx, diary["thread"]))
        rows += [diary] * bool(diary["text"])
    facts = [row for row in recall.latest_facts(tx, where, 50) if not _last_change(tx, row)]
    tasks = [row for row in facts if row["category"] == "task" and now - row["at"] < _TASK_DAYS * _DAY]
    rows += [row for row in recall.drawn_in(tx, where, thread, _MOST_CHOICES) if not _last_change(tx, row)]
    rows += tasks[:_MOST_TASKS]
    rows += [row for row in facts if row["category"] != "task"][:_MOST_CHOICES]
    return list({row["owner_id"]: item(row, 1.0) for row in rows}.values())


def summary_of(turns: list[Row]) -> str:
    """How a conversation began and ended, in its own words."""
    sound = [turn for turn in turns if not turn["stale"]]
    asked = [f"Began with: {turn['preview']}" for turn in sound if not is_agent(turn["speaker"])]
    answers = [f"Ended with: {turn['preview']}" for turn in sound if is_agent(turn["speaker"])]
    return "\n".join(asked[:1] + answers[-1:])


def with_ids(tx: Transaction, where: Condition, ids: Collection[str]) -> list[Recalled]:
    return [item(row, 1.0) for row in passages(tx, where, recall.keys_of(tx, ids))]


def passages(tx: Transaction, where: Condition, keys: Collection[int]) -> list[Row]:
    """A hook has no time to index a vault, so it leaves out the notes whose files have changed or gone."""
    rows = recall.passages(tx, where, keys)
    if notes := {row["owner_id"] for row in rows if row["vault_id"]}:
        notes -= {file["source_id"] for file in recall.files_of(tx, notes) if _is_as_read(file)}
        elsewhere = recall.vaults_elsewhere(tx)
        notes -= {row["owner_id"] for row in rows if row["vault_id"] in elsewhere}
    return [row for row in rows if row["owner_id"] not in notes]


def choose(items: Iterable[Recalled], prompt: str, shown: Collection[str], limit: int) -> list[Recalled]:
    """Without repeats of the prompt, of each other, or of what the conversation was already given."""
    said = terms.fold(prompt)
    seen: dict[str, str] = {}
    chosen: list[Recalled] = []
    for each in items:
        text = terms.fold(each.content)
        if each.uri in seen or any(known in text or text in known for known in seen.values()):
            continue
        seen[each.uri] = text
        is_turn = each.type == "message"
        crowds = is_turn and sum(other.type == "message" for other in chosen) >= _MOST_TURNS
        if not (crowds or (text in said and each.type in ("fact", "message"))):
            chosen.append(each)
        if len(chosen) == limit:
            break
    return [each for each in chosen if each.uri not in shown]


def item(row: Row, score: float) -> Recalled:
    kind, text, title = row["kind"], row["text"], row["title"]
    label = {"episode": "memory", "message": f"said by {row.get('speaker')}"}.get(kind, kind)
    if kind == "feedback" and '"correction":' in row["metadata"]:
        label = "correction"
    address = (fact_address if kind == "fact" else source_address)(row["owner_id"])
    content = f"{title}: {text}" if title and title not in text else text
    return Recalled(
        address, kind, str((kind == "fact" and row["category"]) or label), content, row["at"], round(score, 3)
    )


def _last_change(tx: Transaction, row: Row) -> str | None:
    """The id of the turn that has the last word on this one. `changes.py` leaves the notes."""
    last, later = None, row["changed_by"]
    for _ in range(_LONGEST_CHAIN):
        if not later or not (turn := recall.kept_turn(tx, later)):
            break
        last, later = later, turn["changed_by"]
    return last


def _is_as_read(file: Row) -> bool:
    try:
        status = Path(file["root"], file["path"]).stat()
    except OSError:
        return False
    return bool(file["stamp"] == f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size}")


def _words_of(tx: Transaction, prompt: str, total: int) -> dict[str, _Word]:
    distinct = list({word.term: word for word in terms.words(prompt) if word.text not in STOP_WORDS}.values())
    if len(distinct) > _MOST_WORDS:  # What is asked comes before or after what is pasted.
        distinct = distinct[: _MOST_WORDS // 2] + distinct[-_MOST_WORDS // 2 :]
    asked, count_of = {}, postings.counter(tx)
    for word in distinct:
        common = any(_is_common(form) for form in (word.text, word.term)) or (
            word.text.isdigit() and len(word.text) < 3
        )
        count = count_of(word.term)
        rarity = math.log(2 + total / (count + 1)) * (_COMMON_WEIGHT if common else 1)
        asked[word.term] = _Word(word.text, common, count, rarity)
    return asked


def _finders(asked: Mapping[str, _Word], total: int) -> list[str | tuple[str, ...]]:
    """The terms that propose candidates: rare ones alone, and frequent ones only in pairs."""
    present = sorted((word.frequency, term) for term, word in asked.items() if word.frequency)
    telling = [each for each in present if not asked[each[1]].common] or present[:2]
    finders: list[str | tuple[str, ...]] = []
    room = float(_POSTINGS)
    while telling and (telling[0][0] <= room or (len(telling) == 1 and not finders)):
        room -= telling[0][0]
        finders.append(telling.pop(0)[1])
    room = _POSTINGS  # The rare ones may all lie out of scope, so they must not crowd out the pairs.
    for (count, term), (other_count, other) in combinations(telling[:_MOST_PAIRED], 2):
        if room > 0:
            room -= count * other_count / total
            finders.append((term, other))
    return finders


def is_signal(row: Row) -> bool:
    """Kept from a tool call. Commands and their output are full of stray words."""
    return row["category"] in categories.TOOL_CALLS


def names_a_subject(prompt: str) -> bool:
    """Unlike "run the tests", which is like much that was said and needs none of it."""
    return bool(telling_terms(prompt))


def telling_terms(text: str) -> set[str]:
    content = (word for word in terms.words(text) if word.text not in STOP_WORDS)
    return {word.term for word in content if not _is_common(word.text) and not _is_common(word.term)}


def _is_common(word: str) -> bool:
    return word in EVERYDAY_WORDS or word in _OF_ANY_TASK


def _is_code(identifier: str) -> bool:
    """Sharing `long-term` or `1.5` proves little."""
    return len(identifier) > 4 and not identifier[1:].replace("-", "").isalpha()


def _stated_of_names(tx: Transaction, where: Condition, prompt: str) -> Mapping[int, set[str]]:
    """Passages that state something of a thing that the prompt names, with the terms of that name."""
    words = [word for word in terms.words(prompt)[:200] if word.text not in STOP_WORDS]
    runs = {
        "".join(word.text for word in run): run
        for start in range(len(words))
        for run in (words[start : start + length] for length in (1, 2, 3))
        if not all(_is_common(word.text) for word in run)
    }
    found: dict[int, set[str]] = {}
    for name in sorted(recall.known_names(tx, runs), key=len, reverse=True)[:_MOST_NAMES]:
        for key in recall.stating(tx, name, where.parameters["now"], _STATING_A_NAME):
            found.setdefault(key, set()).update(word.term for word in runs[name])
    return found


def _weight(words: Iterable[_Word]) -> float:
    return sum(_COMMON_WEIGHT if word.common else 1 for word in words)


def _rarity(words: Iterable[_Word]) -> float:
    return sum(word.rarity for word in words) or 1e-9


def _excerpt(text: str, shared: list[_Word]) -> str:
    """A long passage from the sentence that holds the rarest shared word."""
    if len(text) <= _LONGEST_EXCERPT or not shared:
        return text
    position = text.lower().find(max(shared, key=lambda word: word.rarity).text)
    if position < _LONGEST_EXCERPT // 2:
        return text
    earliest = position - _LONGEST_EXCERPT // 3
    return (
        "…"
        + text[max(earliest, *(text.rfind(end, earliest, position) + 1 for end in (". ", "\n"))) :].lstrip()
    )
