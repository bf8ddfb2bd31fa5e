"""Stretches of text that go whole: `<private>` spans and private keys.

One that is never closed runs to the end, and one that was opened in an earlier turn from the start:
half a secret is still a secret.
"""

import re
import string
from collections.abc import Iterator
from itertools import pairwise

from memex.text.patterns import Lazy

_TAG = Lazy(
    r"<(?P<closes>/)?private(?: [^<>\n]{0,100})?>(?=(?P<named> (?:tag|span|marker)s?\b))?",
    re.IGNORECASE,
    needs="<private|</private",
)
# Its lines may be quoted, numbered, or joined as strings in code.
_KEY = Lazy(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?=(?:[^A-Za-z\\]|\\[nr]?){0,40}?(?:[A-Za-z0-9+/=]{16}|Proc-Type|Version|Comment))"
    r".*?(?:-----END [A-Z0-9 ]{0,40}-----|\Z)"
    r"|\bPrivate-Lines: \d{1,3}\s.*?(?:Private-MAC: \w{0,128}|\Z)",
    re.DOTALL,
    needs="-----begin|private-lines",
)
_END_OF_A_KEY = Lazy(r"\n-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----", needs="-----end")
_KEY_LINES = string.ascii_letters + string.digits + "+/=\r\n"


def without_private_spans(text: str, folded: str, marker: str) -> str:
    """`folded` is the text after `casefold`, and `marker` stands for each span."""
    if _TAG.may_match(folded):
        text = marker.join(_outside_tags(text))
    if _KEY.may_match(folded):
        text = _KEY.re.sub(marker, text)
    if _END_OF_A_KEY.may_match(folded):
        *tails, rest = _END_OF_A_KEY.re.split(text)
        text = "".join(tail.rstrip(_KEY_LINES) + marker for tail in tails) + rest
    return text


def _outside_tags(text: str) -> list[str]:
    kept: list[str] = []
    depth = start = 0
    for tag in _meant_tags(text):
        if not tag["closes"]:
            kept += [] if depth else [text[start : tag.start()]]
            depth += 1
        elif depth:
            depth, start = depth - 1, tag.end()
        elif not tag["named"]:
            kept, start = [""], tag.end()
    return [*kept, "" if depth else text[start:]]


def _meant_tags(text: str) -> Iterator[re.Match[str]]:
    """Not those that are only spoken of: in backticks, or as "the <private> tag" with nothing to close it."""
    tags = [
        tag
        for tag in _TAG.re.finditer(text)
        if text[max(tag.start() - 1, 0) : tag.start()] + text[tag.end() : tag.end() + 1] != "``"
    ]
    for tag, following in pairwise([*tags, None]):
        if tag and (tag["closes"] or not tag["named"] or (following and following["closes"])):
            yield tag
