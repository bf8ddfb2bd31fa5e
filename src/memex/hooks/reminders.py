"""Turns stored passages into reminders: short items of plain text that make sense by themselves."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from memex.domain import categories
from memex.domain.hooks import is_agent
from memex.domain.names import SHARED, fact_address, id_in, source_address
from memex.hooks.context_block import Recalled
from memex.storage import verdicts
from memex.storage.conversations import recall
from memex.storage.database import Condition, Row, Transaction
from memex.storage.files import removed_code
from memex.storage.verdicts import Change, Changes
from memex.text.terms import length_in_letters, words
from memex.text.words import STOP_WORDS, is_common, word_set

MAX_EXCERPTED_LENGTH = 20_000
# A shorter sentence is a label or a pleasantry.
MIN_SENTENCE_LENGTH = 28
# A later sentence is added to the opening if its terms weigh at least this share of the heaviest term.
MIN_MATCH = 0.8
# An agent often opens its report with how the checks went, which says nothing of what it did.
_WORDS_OF_CHECKS = word_set(
    "pass passes passed passing lint linter linting clean green happy complete completed succeeds ci"
)
_ANNOUNCEMENTS = (
    *("here's", "here is", "here are", "let me", "now let me", "now i "),
    *("this session is being continued", "the conversation is summarized"),
)


def excerpt(text: str, length: int, weights: Mapping[str, float] | None = None) -> str:
    """Return about `length` characters of a text: its opening, and the sentence that best matches `weights`.

    An answer's conclusion mostly comes first, and a sentence from its middle says little without it.
    """
    if len(whole := text.strip()) <= length and "\n" not in whole:
        return whole.replace("**", "")
    sentences = _sentences_to_quote(text[:MAX_EXCERPTED_LENGTH]) or [whole]
    informative = [
        index
        for index, sentence in enumerate(sentences)
        if len(sentence) >= MIN_SENTENCE_LENGTH and sentence[-1] != "?"
    ]
    openings = (index for index in informative if _has_a_subject(sentences[index]))
    first = next(openings, 0) if len(_joined(sentences)) > length else 0
    stems = {term.lstrip("="): weight for term, weight in (weights or {}).items() if len(term) > 2}

    def match(position: int) -> float:
        sentence = sentences[position].lower()
        return sum(weight for stem, weight in stems.items() if stem in sentence) / (1 + position / 40)

    best = max(informative, key=match, default=first)
    if not stems or match(best) < MIN_MATCH * max(stems.values()):
        best = first
    if best > first and sentences[best - 1].endswith(":"):
        best -= 1
    before, rest = _joined(sentences[first:best]), _joined(sentences[best:])
    spare = length - len(rest) - len(" … ")
    if len(before) <= max(length // 3, spare):
        return clipped(_joined(sentences[first:]), length)
    opening = sentences[first].rstrip(":") if len(sentences[first]) <= length * 0.45 else ""
    if spare > max(len(opening), length // 3):  # The match is near the end, which leaves room.
        opening = clipped(before, spare).rstrip("…")
    return clipped(f"{opening} … {rest}", length)


def clipped(text: str, length: int) -> str:
    """Cut a line at the end of a sentence if one is near, and else at a word."""
    if len(line := " ".join(text[: 4 * length].split())) <= length:
        return line
    if (end := line.rfind(". ", length * 2 // 3, length)) > 0:
        return line[: end + 1]
    space = line.rfind(" ", length * 2 // 3, length)
    return line[: space if space > 0 else length - 1].rstrip(" ,;:") + "…"


def file_names(paths: Sequence[str], limit: int) -> str:
    """List the first few files by name, and say how many more there are."""
    names = list(dict.fromkeys(path.rpartition("/")[2] for path in paths))
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def _sentences_to_quote(text: str) -> list[str]:
    """Return a text's sentences without announcements, and its code too if they say next to nothing."""
    for with_code in (False, True):
        sentences = [
            sentence
            for sentence in _sentences(text, with_code)
            if not sentence.lower().startswith(_ANNOUNCEMENTS)
        ]
        if sum(map(len, sentences)) >= MIN_SENTENCE_LENGTH:
            break
    return sentences


def _sentences(text: str, with_code: bool) -> Iterator[str]:
    """Yield the sentences of markdown, without emphasis. A heading leads in to the next."""
    in_code, lead_in = False, ""
    for line in map(str.strip, text.split("\n")):
        if line.lstrip("> ").startswith(("```", "~~~")):
            in_code, lead_in = not in_code, ""
        elif in_code:
            yield from [line] if with_code and line else ()
        elif plain := _without_markup(line):
            if line.startswith("#") or plain.endswith(":"):
                # Dropped if only code or another heading follows.
                *before, lead_in = _split_sentences(plain.rstrip(":") + ":")
                yield from before
            else:
                yield from filter(None, (lead_in, *_split_sentences(plain)))
                lead_in = ""


def _without_markup(line: str) -> str:
    """Return a line without the markup of tables, lists, headings and emphasis."""
    if line.startswith("|"):
        line = " – ".join(filter(None, (cell.strip(" :-") for cell in line.split("|"))))
    line = line.replace("**", "").lstrip("#-*>• ")
    number, dot, rest = line.partition(". ")
    return rest if dot and number.isdigit() else line


def _split_sentences(line: str) -> list[str]:
    return line.replace(". ", ".\n").replace("! ", "!\n").replace(".g.\n", ".g. ").split("\n")


def _has_a_subject(sentence: str) -> bool:
    """False for what could open any reply, such as "You're right to ask" or "All tests pass"."""
    return any(
        not (word.text in STOP_WORDS or word.text in _WORDS_OF_CHECKS or is_common(word.text))
        for word in words(sentence[:200])
    )


def _without_closing_question(answer: str) -> str:
    """Cut the offer or question that ends an answer. It was for then, and an agent might act on it now."""
    head, _, line = answer.rstrip().rpartition("\n")
    if not line.rstrip("*_").endswith(("?", "？")):
        return answer
    sentences = _split_sentences(line.replace("。", "。\n"))[:-1]
    return f"{head}\n{' '.join(sentences)}".strip()


def _joined(sentences: list[str]) -> str:
    return " ".join(
        sentence if sentence.endswith((".", ":", "!", "?", ",")) else f"{sentence};" for sentence in sentences
    ).rstrip(";:")


# Lengths in characters. The first exchange gets more room than those after it.
MAX_FIRST, MAX_FOLLOWING, MAX_PASSAGE = 340, 250, 700
MAX_GONE_NAMES = 3


def read_passages(tx: Transaction, where: Condition, keys: Collection[int]) -> list[Row]:
    """Read passages, but not of notes whose files have changed: a hook has no time to index a vault."""
    rows = recall.passages(tx, where, keys)
    if notes := {row["owner_id"] for row in rows if row["vault_id"] not in (None, SHARED)}:
        notes -= {file["source_id"] for file in recall.note_files(tx, notes) if _is_unchanged(file)}
        elsewhere = recall.vaults_elsewhere(tx)
        notes -= {row["owner_id"] for row in rows if row["vault_id"] in elsewhere}
    return [row for row in rows if row["owner_id"] not in notes]


def with_ids(tx: Transaction, where: Condition, ids: Collection[str]) -> list[Recalled]:
    """Return the items for the records with these ids."""
    return with_changes(
        tx, where, read_passages(tx, where, recall.keys_of(tx, ids)), partial(_whole_item, tx)
    )


def with_changes(
    tx: Transaction,
    where: Condition,
    rows: Sequence[Row],
    to_item: Callable[[Row], Recalled],
    to_later: Callable[[Row], Recalled] | None = None,
) -> list[Recalled]:
    """Turn passages into items with `to_item`, each with any later statement that changed it."""
    changes = verdicts.chains(tx, [row["key"] for row in rows], where.parameters["now"]) if rows else {}
    items = [
        recalled
        for row in rows
        for recalled in with_its_change(tx, where, to_item(row), changes, [row["key"]], to_later)
    ]
    return list({recalled.uri: recalled for recalled in items}.values())


def with_gone_marked(tx: Transaction, items: Sequence[Recalled]) -> list[Recalled]:
    """Say in each item's label which of the files and symbols that it names the code no longer has."""
    if not (items and removed_code.any_known(tx)):
        return list(items)
    places = removed_code.kinds_and_folders(tx, [id_in(recalled.uri) for recalled in items])
    gone_names = removed_code.named_in(
        tx, [(*places.get(id_in(recalled.uri), ("", "")), recalled.content) for recalled in items]
    )
    return [
        recalled.with_caveat(f"gone from the code: {' '.join(names[:MAX_GONE_NAMES])}") if names else recalled
        for recalled, names in zip(items, gone_names, strict=True)
    ]


def _whole_item(tx: Transaction, row: Row) -> Recalled:
    """Return a passage as an item or, if it is a turn, its whole exchange."""
    if not row["exchange_id"]:
        return passage_item(row)
    return exchange_item(tx, row, recall.exchange(tx, row["exchange_id"]), {}, MAX_FIRST)


def passage_item(
    row: Row, weights: Mapping[str, float] | None = None, turn_length: int = MAX_FIRST
) -> Recalled:
    """Return one passage as an item. A long one is cut to the part that best matches `weights`."""
    kind, text, title = row["kind"], row["text"], row["title"]
    label = str(
        row["category"] or {"episode": "memory", "message": f"said by {row['speaker']}"}.get(kind, kind)
    )
    if kind == "feedback" and _is_correction(row["metadata"]):
        label = "correction"
    if row["vault_id"] == SHARED:
        label = f"team {label}" if row["trust"] else "from the repository"
        text = text.removeprefix(f"# {title}\n").lstrip() or text
    is_turn = kind == "message"
    if is_turn and row["category"]:
        text = excerpt(text, turn_length, weights)
    elif len(text) > MAX_PASSAGE:
        text = _from_best_term(text, weights or {})
    address = (fact_address if kind == "fact" else source_address)(row["owner_id"])
    content = f"{title}: {text}" if title and title not in text else text
    item = Recalled(address, kind, label, content, row["at"], speaker=row["speaker"] if is_turn else None)
    is_unapproved = row["vault_id"] == SHARED and not row["trust"]
    return item.with_caveat("not approved by the user") if is_unapproved else item


def with_its_change(
    tx: Transaction,
    where: Condition,
    recalled: Recalled,
    changes: Changes,
    keys: Sequence[int],
    to_later: Callable[[Row], Recalled] | None = None,
) -> list[Recalled]:
    """Return an item after the later statements that changed any of its passages, the latest first.

    A changed item is never given alone, and an outdated one is replaced by the later statement.
    `to_later` words those; by default a turn comes with its exchange.
    """
    to_later = to_later or partial(_whole_item, tx)
    key = next((key for key in keys if key in changes), None)
    if key is None:
        return [recalled]
    change, successors = changes[key][0], verdicts.LastWords(changes).successors(key)
    rows = {row["key"]: row for row in read_passages(tx, where, successors)} if successors else {}
    later = list[Recalled]()
    for successor in reversed(successors):
        if successor in rows:
            item = to_later(rows[successor])._replace(score=recalled.score, why=recalled.why)
            later.append(item if successor == successors[-1] else _marked(item, changes[successor][0]))
        elif not later:  # What it changed is not given without it.
            break
    if change.challenges:
        return [recalled, *(item.with_caveat("less trusted") for item in later[-1:])]
    return later if change.outdates or not later else [*later, _marked(recalled, change)]


def _marked(item: Recalled, change: Change) -> Recalled:
    return item.with_caveat("since changed in part" if change.is_sure else "may have changed since")


def exchange_item(
    tx: Transaction, match: Row, turns: list[Row], weights: Mapping[str, float], length: int
) -> Recalled:
    """Return an exchange as one item of its request and outcome, addressed by the outcome if any."""
    opener = turns[0]
    answers = [turn for turn in turns if is_agent(turn["speaker"]) and _is_informative(turn["content"])]
    outcome = next(
        (turn for turn in answers if turn["id"] == match["owner_id"]), answers[-1] if answers else None
    )
    if outcome is None:
        text = excerpt(
            match["text"] if match["owner_id"] == opener["id"] else opener["content"], MAX_PASSAGE, weights
        )
        address, speaker = source_address(opener["id"]), opener["speaker"]
        return Recalled(address, "message", f"said by {speaker}", text, opener["at"], speaker=speaker)
    request = ""
    if outcome["category"] == categories.PLAN or opener["category"] == categories.PLAN:
        plan = outcome if outcome["category"] == categories.PLAN else opener
        request = "Plan: " + clipped(
            plan["content"].lstrip("# ").removeprefix("Plan: ").partition("\n")[0], length // 2
        )
    elif not is_agent(opener["speaker"]) and len(opener["content"]) > 20:  # "Yes, do it" says nothing.
        request = f'Asked: "{excerpt(opener["content"], length // 3)}"'
    files = recall.changed_files(tx, [opener["id"]]).get(opener["id"], [])
    changed = f"Changed: {file_names(files, 2)}" if files else ""
    room = length - len(request) - len(changed) // 2 - len(" | Agent: ")
    said = excerpt(_without_closing_question(outcome["content"]), room, weights)
    text = " | ".join(filter(None, (request, f"Agent: {said}", changed)))
    return Recalled(source_address(outcome["id"]), "message", "exchange", text, outcome["at"])


def _is_informative(answer: str) -> bool:
    """True for an answer with content, unlike "Done." or a bare question to the user."""
    return length_in_letters(_without_closing_question(answer)[:100]) > 40


def _is_correction(metadata: str) -> bool:
    return bool(json.loads(metadata).get("correction"))


def _from_best_term(text: str, weights: Mapping[str, float]) -> str:
    """Cut a long passage to start at the sentence with the heaviest term. Code in it stays as it is."""
    lower = text.lower()
    stems = (term.lstrip("=") for term in sorted(weights, key=weights.__getitem__, reverse=True))
    position = next((lower.find(stem) for stem in stems if stem in lower), 0)
    if position < MAX_PASSAGE // 2:
        return text
    earliest = position - MAX_PASSAGE // 3
    start = max(earliest, *(text.rfind(end, earliest, position) + 1 for end in (". ", "\n")))
    return "…" + text[start:].lstrip()


def _is_unchanged(file: Row) -> bool:
    """True if a note's file still has the times and size with which it was indexed."""
    try:
        status = Path(file["root"], file["path"]).stat()
    except OSError:
        return False
    return bool(file["stamp"] == f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size}")
