"""Removes `<private>` spans and private keys, each as a whole.

One that is never closed runs to the end, and one that was opened in an earlier turn from the start: half a
secret is still a secret.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from memex.text.patterns import Lazy

_PRIVATE_TAG = Lazy(
    r"<(?P<closes>/)?private(?: [^<>\n]{0,100})?>(?=(?P<named> (?:tag|span|marker)s?\b))?",
    re.IGNORECASE,
    needs="<private|</private",
)
# Its lines may be quoted, numbered, or joined as strings in code.
_PRIVATE_KEY = Lazy(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?=(?:[^A-Za-z\\]|\\[nr]?){0,40}?(?:[A-Za-z0-9+/=]{16}|Proc-Type|Version|Comment))"
    r".*?(?:-----END [A-Z0-9 ]{0,40}-----|\Z)"
    r"|\bPrivate-Lines: \d{1,3}\s.*?(?:Private-MAC: \w{0,128}|\Z)",
    re.DOTALL,
    needs="-----begin|private-lines",
)
_END_OF_A_KEY = Lazy(r"\n-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----", needs="-----end")
_KEY_LINES = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\r\n"


class Split(NamedTuple):
    """A text cut at its `<private>` spans. The `hidden` pieces lie between the `kept` ones."""

    kept: list[str]
    hidden: list[str]
    is_left_open: bool


def without_private_spans(text: str, marker: str) -> str:
    """Return the text with `marker` in the place of each private span and private key."""
    folded = text.casefold()
    if _PRIVATE_TAG.may_match(folded):
        text = marker.join(split_at_tags(text).kept)
    if _PRIVATE_KEY.may_match(folded):
        text = _PRIVATE_KEY.re.sub(marker, text)
    if _END_OF_A_KEY.may_match(folded):
        *tails, rest = _END_OF_A_KEY.re.split(text)
        text = "".join(tail.rstrip(_KEY_LINES) + marker for tail in tails) + rest
    return text


def split_at_tags(text: str, starts_inside: bool = False) -> Split:
    """Cut a text at its tags. With `starts_inside`, an earlier turn has left a span open."""
    kept: list[str] = [""] if starts_inside else []
    hidden: list[str] = []
    depth, start, is_meant = int(starts_inside), 0, True
    for tag in _active_tags(text) if _PRIVATE_TAG.may_match(text.casefold()) else ():
        if not tag["closes"]:
            if not depth:
                kept.append(text[start : tag.start()])
                start, is_meant = tag.end(), not _is_used_as_word(tag)
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                hidden.append(text[start : tag.start()])
                start = tag.end()
        elif not tag["named"]:
            kept, hidden, start = [""], [text[: tag.start()]], tag.end()
    if depth:
        return Split([*kept, ""], [*hidden, text[start:]], is_meant)
    return Split([*kept, text[start:]], hidden, False)


def _is_used_as_word(tag: re.Match[str]) -> bool:
    """True if a tag is used as a word, as in "add support for <private> in the parser".

    Such a tag must not hide the rest of a conversation.
    """
    before, after = tag.string[max(tag.start() - 20, 0) : tag.start()], tag.string[tag.end() : tag.end() + 2]
    is_quoted = before.endswith(("'", '"', "`")) and after.startswith(("'", '"', "`"))
    follows_a_word = before.endswith(" ") and before.rstrip(" ")[-1:].isalpha()
    return is_quoted or (follows_a_word and bool(after.strip()) and after[0] in " ,.?")


def _active_tags(text: str) -> Iterator[re.Match[str]]:
    """Yield the tags, except those only mentioned: in backticks, or an unclosed "the <private> tag"."""
    tags = [
        tag
        for tag in _PRIVATE_TAG.re.finditer(text)
        if text[max(tag.start() - 1, 0) : tag.start()] + text[tag.end() : tag.end() + 1] != "``"
    ]
    for tag, following in pairwise([*tags, None]):
        if tag and (tag["closes"] or not tag["named"] or (following and following["closes"])):
            yield tag
