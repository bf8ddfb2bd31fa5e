"""Splits prose into sentences, and finds how much of each is an assertion."""

import re

from memex.language import lexicon

_FENCE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.DOTALL | re.MULTILINE)
UNDECIDED = (
    r"(?:plans?|proposals?|goals?|next steps?|ideas?|options?|alternatives?|hypothes[ei]s|myths?|to ?dos?"
    r"|wishlist|open questions?)"
)
# An unticked box, a line such as "Goal: ...", or a heading such as "Plan" with the list beneath it.
_NOT_YET = re.compile(
    rf"(?im)^[ \t]*[-*+] \[ \].*|^[#* \t]*(?:\w+ )?{UNDECIDED}(?: \w+)?[:*\t ]*(?:\n+[ \t]*(?:[-*+]"
    r"|\d+[.)]) .*)+"
    rf"|^[-* \t]*{UNDECIDED}\**:.*"
)
_NO_STATEMENT = re.compile(
    r"(?i)^(?:when(?:ever)?|make sure|ensure|verify|check|confirm|assume)\s|\b(?:says?|said|claims?"
    r"|claimed) that\b"
)
_BULLET = re.compile(r"^[ \t]*(?:[-*+>]|#{1,6}|\d{1,3}[.)])[ \t]+|\*\*", re.MULTILINE)
# A line that goes on in lower case after a word was only wrapped.
_WRAPPED = re.compile(r"(?<=[a-z,])\n(?=(?:and|or|the|of|to|in|on|for|with|by|which|that)\b)")
_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Jr|Sr|vs|No)\.)(?<!\b(?:Mrs|e\.g|i\.e)\.)"
    r"(?:(?<!\b(?:Inc|Ltd|etc)\.)\s+|\s+(?=[A-Z]))|(?<=\s[A-Z]\.)\s+(?=(?:It|He|She|They|The|We|I)\s)|\n"
)
_QUESTION = re.compile(
    r"(?i)\?[\s\"')!]*$|^(?:does|do|did|is|are|was|were|has|have|should|could|would|can|who|what|why"
    r"|how|which|where)\s"
)
_CONDITION = re.compile(rf"(?i)\b(?:{'|'.join(sorted(lexicon.CONDITIONS))})\b")
_DOUBT = re.compile(rf"(?i)(?<![\w`-])(?:{lexicon.DOUBTS})(?![\w`-])")
_FUTURE = re.compile(rf"(?i)\b(?:{lexicon.FUTURE})\b")
_CLAUSE_START = re.compile(r"[;:,]|\b(?:and|but|because|so)\b")
_UNREAL = re.compile(r"(?i)n['’]t\b|['’]ll\b|\b(?:not|never|neither|will|would|should|could|might)\b")
_ENDED = re.compile(r"(?i)\bany ?(?:more|longer)\b")
MAX_SENTENCE_LENGTH = 600


def sentences(text: str) -> list[str]:
    """Split a text into sentences, without code blocks, bullets, and lists of plans or options."""
    prose = _WRAPPED.sub(" ", _BULLET.sub("", _NOT_YET.sub("", _FENCE.sub("", text))))
    return [sentence for part in _END.split(prose) if (sentence := part.strip())]


def is_question(sentence: str) -> bool:
    """True if the sentence ends with a question mark. "Do not ..." only opens like a question."""
    return sentence.rstrip(" \"')!").endswith("?")


def asserted_part(sentence: str) -> str:
    """Return the sentence up to its first clause of doubts or plans. Empty for a question or condition."""
    if len(sentence) > MAX_SENTENCE_LENGTH or any(
        pattern.search(sentence) for pattern in (_QUESTION, _CONDITION, _NO_STATEMENT)
    ):
        return ""
    doubts = [
        match.start()
        for pattern in (_DOUBT, _FUTURE)
        for match in pattern.finditer(sentence)
        if not _is_a_name(match)
    ]
    if not doubts:
        return sentence
    starts = [match.start() for match in _CLAUSE_START.finditer(sentence, 0, min(doubts))]
    trails = re.search(r", (?:i \w+|maybe|perhaps|probably|apparently)\W*$", sentence, re.IGNORECASE)
    return sentence[: starts[-1]] if starts and not trails else ""


def asserts_nothing(sentence: str) -> bool:
    """True for a question, doubt, plan or negation.

    It is a coarse test, for callers that cannot tell which verb a negation belongs to.
    """
    part = asserted_part(sentence[:MAX_SENTENCE_LENGTH])
    return not part or bool(_UNREAL.search(part) and not _ENDED.search(part))


def _is_a_name(match: re.Match[str]) -> bool:
    """True if a word of doubt is really a name, as in "Hope works on Atlas"."""
    follows = match.string[match.end() :].split()[:1]
    is_finite = bool(follows) and (follows[0] in ("is", "has") or follows[0] in lexicon.THIRD_PERSON_FORMS)
    return match[0][0].isupper() and " " not in match[0] and (match.start() > 0 or is_finite)
