"""The sorts of value that a text in lower case holds: only a time replaces a time, and a price a price."""

from collections import defaultdict

from memex.graph.rules import lexicon
from memex.text.patterns import Lazy
from memex.text.relative_dates import MONTHS, WEEKDAYS
from memex.text.words import STOP_WORDS

_COUNT = r"(?:\d[\d.,]{0,15}|one|two|three|four|five|six|seven|eight|nine|ten)"
_FIGURE = Lazy(
    r"(?<![\w.])(?:(?P<time>\d\d?(?::\d\d(?: ?[ap]m)?| ?[ap]m))"
    rf"|(?P<day>(?:{'|'.join(WEEKDAYS)})s?|\d{{4}}-\d\d-\d\d"
    rf"|(?:{'|'.join(MONTHS)}) \d\d?(?:st|nd|rd|th)?|\d\d?(?:st|nd|rd|th)? (?:{'|'.join(MONTHS)}))"
    rf"|(?P<price>[$€£]{_COUNT}|{_COUNT} ?(?:euro|dollar|pound|eur|usd|gbp)s?)"
    rf"|(?P<span>{_COUNT} ?(?:ms|s|h|(?:sec|second|min|minute|hour|day|week|month|year)s?)(?! ago)"
    r"|(?:hour|dai|week|month|quarter|year)ly)"
    r"|(?P<number>\d[\d.,]{0,15})(?: ?(?P<unit>[a-z]{1,20}))?)\b"
)
_WORD = Lazy(r"[\w+#]+(?:\.\w+)?")
_TOOLS = {tool: sort for tool, sort in lexicon.SORT_OF_TOOL.items() if sort and tool not in ("go", "c")}
_TOOL_SORTS = frozenset(_TOOLS.values())
# A number without a unit may be one of these.
_BARE = "number"
_MEASURES = frozenset(("time", "price", "span"))


def gives_another_of_a_sort(later: str, earlier: str) -> bool:
    new, old = _values(later), _values(earlier)
    if _BARE in new and _BARE not in old and not _MEASURES.isdisjoint(old):
        return True
    return any(new[sort] - old[sort] for sort in new.keys() & old.keys())


def are_unlike(later: str, earlier: str) -> bool:
    """Whether both name tools, and none of one sort."""
    new, old = _TOOL_SORTS.intersection(_values(later)), _TOOL_SORTS.intersection(_values(earlier))
    return bool(new and old) and new.isdisjoint(old)


def opens_with_a_figure(text: str) -> bool:
    return bool(_FIGURE.re.match(text))


def _values(text: str) -> dict[str, set[str]]:
    found = defaultdict(set)
    for figure in _FIGURE.re.finditer(text):
        sort, unit = next(name for name, value in figure.groupdict().items() if value), figure["unit"]
        is_a_unit = unit and not any(
            unit in each for each in (STOP_WORDS, lexicon.PREPOSITIONS, lexicon.ADVERBS)
        )
        found[f"number of {unit.removesuffix('s')}" if is_a_unit else sort].add(figure[sort])
    for word in _WORD.re.findall(text):
        if word in _TOOLS:
            found[_TOOLS[word]].add(word)
    return dict(found)
