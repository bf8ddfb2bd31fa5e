"""A note's properties: the YAML between two `---` lines at its very start."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from memex.domain import limits
from memex.text.markdown import front_matter

if TYPE_CHECKING:
    import yaml

_YAML_NULLS = ("", "~", "null", "Null", "NULL")
_BETWEEN_TAGS = re.compile(r"[,\s]+")


@dataclass(frozen=True)
class Properties:
    """A note's properties.

    Every value is a list of texts as written, so `no` and `12:30` stay what they are. `quoted` gives the span
    and the quote mark of each quoted value. `end` is where the body begins.
    """

    end: int = 0
    values: dict[str, list[str]] = field(default_factory=dict)
    quoted: list[tuple[int, int, str]] = field(default_factory=list)
    problem: str | None = None

    @property
    def tags(self) -> list[str]:
        listed = (tag for value in self._values_of("tags", "tag") for tag in _BETWEEN_TAGS.split(value))
        return list(filter(None, (tag.lstrip("#") for tag in listed)))

    @property
    def aliases(self) -> list[str]:
        return list(dict.fromkeys(self._values_of("aliases", "alias")))

    def _values_of(self, *names: str) -> list[str]:
        return [value for name in names for value in self.values.get(name, ())]


def read_properties(text: str) -> Properties:
    """Parse a note's front matter. If it is invalid, `problem` says why and there are no values."""
    if not (match := front_matter(text)):
        return Properties()
    import yaml

    start, end = match.start("yaml"), match.end()
    if len(match["yaml"]) > limits.METADATA_BYTES:
        return Properties(end, problem=f"its properties are over {limits.size_text(limits.METADATA_BYTES)}")
    try:
        root = yaml.compose(match["yaml"], yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 2}" if mark else ""
        return Properties(end, problem=f"its properties are not valid YAML{place}")
    if root is None:
        return Properties(end)
    if not isinstance(root, yaml.MappingNode):
        return Properties(end, problem="its properties are not lines of `name: value`")
    values: dict[str, list[str]] = {}
    for name, value in root.value:
        if isinstance(name, yaml.ScalarNode):
            items = value.value if isinstance(value, yaml.SequenceNode) else [value]
            values.setdefault(name.value.lower(), []).extend(filter(None, map(_text_of, items)))
    quoted = [
        (start + node.start_mark.index, start + node.end_mark.index, node.style)
        for node in _scalars(root, set())
        if node.style in ("'", '"')
    ]
    return Properties(end, values, quoted)


def unquoted(written: str, quote: str) -> str:
    """Undo YAML's escapes in a part of a value that stands between `quote` marks."""
    if quote == "'":
        return written.replace("''", "'")
    if quote and "\\" in written:
        import yaml

        try:
            return _storable(yaml.load(f'"{written}"', yaml.BaseLoader))
        except yaml.YAMLError:
            return written
    return written


def quoted(text: str, quote: str) -> str:
    """Escape a text to stand between `quote` marks in YAML."""
    return text.replace(quote, {"'": "''", '"': '\\"'}[quote]) if quote else text


def _text_of(node: "yaml.Node") -> str | None:
    if not isinstance(node.value, str) or (not getattr(node, "style", None) and node.value in _YAML_NULLS):
        return None
    return _storable(node.value).strip()


def _storable(text: str) -> str:
    """Remove NUL, which an escape can spell, and join the two surrogates that JSON writes for an emoji."""
    return text.replace("\0", "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _scalars(node: "yaml.Node", seen: set[int]) -> Iterator["yaml.ScalarNode"]:
    import yaml

    if id(node) in seen:  # With anchors, a small text can refer to one node without end.
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        yield node
        return
    for child in node.value:
        yield from _scalars(child[1] if isinstance(child, tuple) else child, seen)
