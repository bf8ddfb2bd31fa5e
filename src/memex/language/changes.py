"""The one judge of whether a later statement replaces an earlier one, and the statements that it is shown."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from memex.language.sentences import is_question, sentences
from memex.text.foreign import LATIN, foreign_script

if TYPE_CHECKING:
    from memex.models.onnx.runtime import PairClassifier

# The chances of a replacement at which it is sure, at which it is possible, and under which it is ruled out.
SURE, POSSIBLE, RULED_OUT = 0.85, 0.45, 0.1
# The model reads about so many words of each side.
MAX_STATEMENT_WORDS = 45
MIN_STATEMENT_WORDS = 2
# A long question often states things on the way: "Can you speed up my API, which takes 250 ms, ...?"
MAX_PLAIN_QUESTION_WORDS = 14

_REFERS_BACK = re.compile(r"(?i)(?:it|its|he|his|she|her|they|their|that|this|those|these|but|so|and)\b")
_FIRST_PERSON = re.compile(r"(?i)\b(?:i(?:['’](m|ve|ll|d)| (am|have))?|me|(my))\b(?!['’]|\.\w)")
_AFTER_THE_NAME = {
    **dict.fromkeys(("m", "am"), " is"),
    **dict.fromkeys(("ve", "have"), " has"),
    "ll": " will",
    "d": " would",
    "my": "'s",
}


class Verdict(NamedTuple):
    """`confidence` is the chance that the outcome is right, and `replaces` that of a replacement."""

    outcome: Literal["replaces", "restates", "both hold"]
    confidence: float
    replaces: float


def compare(earlier: str, later: str) -> Verdict | None:
    """Tell whether `later` replaces `earlier`, restates it, or leaves it true. None if either is not English.

    The model is downloaded on first use. Raises `ModelUnavailableError` if it cannot be had.
    """
    from memex.domain import settings
    from memex.models.cache import ModelCache

    return compare_all(ModelCache(settings.load()).judge(), [(earlier, later)])[0]


def compare_all(
    judge: "PairClassifier", pairs: Sequence[tuple[str, str]], odds: Sequence[float] = ()
) -> list[Verdict | None]:
    """Like `compare`, for many pairs of an earlier and a later statement.

    The model learned from pairs on one subject. For pairs that may not be, `odds` scales its odds of a
    replacement.
    """
    distinct = [pair for pair in dict.fromkeys(pairs) if all(map(is_in_latin_script, pair))]
    chances = judge.chances([(later, earlier) for earlier, later in distinct])
    by_pair = dict(zip(distinct, chances, strict=True))
    return [
        _verdict(by_pair[pair], factor) if pair in by_pair else None
        for pair, factor in zip(pairs, odds or [1.0] * len(pairs), strict=True)
    ]


def _verdict(chances: Sequence[float], odds: float) -> Verdict | None:
    total = odds * chances[0] + sum(chances[1:])
    replaces, (restates, both_hold, foreign) = (
        odds * chances[0] / total,
        (part / total for part in chances[1:]),
    )
    if foreign > 0.5:
        return None
    if replaces >= POSSIBLE:
        return Verdict("replaces", replaces, replaces)
    if restates > both_hold:
        return Verdict("restates", restates, replaces)
    return Verdict("both hold", both_hold, replaces)


def is_in_latin_script(text: str) -> bool:
    """The model tells English from other languages, but knows nothing of other scripts."""
    return foreign_script(text) in (None, LATIN)


def statements_in(text: str) -> list[str]:
    """Split a text into its sentences, without code and plain questions.

    One that opens with a pronoun stays with the sentence before it, which says what that stands for.
    """
    found: list[str] = []
    for sentence in sentences(text):
        length = len(sentence.split())
        if length < MIN_STATEMENT_WORDS or (length <= MAX_PLAIN_QUESTION_WORDS and is_question(sentence)):
            continue
        if found and _REFERS_BACK.match(sentence) and len(found[-1].split()) + length <= MAX_STATEMENT_WORDS:
            found[-1] += f" {sentence}"
        else:
            found += _within_reach(sentence)
    return found


def _within_reach(sentence: str) -> list[str]:
    """Cut a run-on sentence into overlapping parts that the model can read to their ends."""
    words, step = sentence.split(), 2 * MAX_STATEMENT_WORDS // 3
    starts = range(0, max(len(words) - MAX_STATEMENT_WORDS, 0) + step, step)
    last_start = max(len(words) - MAX_STATEMENT_WORDS, 0)
    return [" ".join(words[min(start, last_start) :][:MAX_STATEMENT_WORDS]) for start in starts]


def in_third_person(statement: str, speaker: str) -> str:
    """Put a speaker's name for "I" and "my", so that two people's words are not taken for one's."""
    return _FIRST_PERSON.sub(
        lambda found: speaker + _AFTER_THE_NAME.get("".join(found.groups("")).lower(), ""), statement
    )
