"""Regular expressions that compile when first used. A hook has no time for those that it does not need."""

import re
from functools import cached_property
from re import Match, Pattern


class Lazy:
    """A regular expression that is compiled on first use."""

    def __init__(self, source: str, flags: int = 0, *, needs: str = "") -> None:
        """`needs` lists lower-case substrings, joined by `|`, of which every match contains one."""
        self._source, self._flags, self._needs = source, flags, needs.split("|")

    @cached_property
    def re(self) -> Pattern[str]:
        return re.compile(self._source, self._flags)

    def may_match(self, folded: str) -> bool:
        """False if the case-folded text surely has no match. It is far quicker than compiling."""
        return any(map(folded.__contains__, self._needs))

    def search(self, text: str) -> Match[str] | None:
        return self.re.search(text) if self.may_match(text.casefold()) else None


_COLOUR = Lazy(r"\x1b\[[0-9;?]*[A-Za-z]", needs="\x1b")


def without_colours(text: str, filler: str = "") -> str:
    """Remove a terminal's escape codes, putting `filler` in the place of each of their characters."""
    return _COLOUR.re.sub(lambda code: filler * len(code[0]), text) if _COLOUR.may_match(text) else text
