"""The text of one file after a note has moved: each link leads where it did, and no other byte changes."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from memex.domain.errors import InvalidInputError
from memex.text.links import Link, encoding_habit, read_markup, spell
from memex.vault.paths import bare, fold, folder_of, is_note, name_of
from memex.vault.resolving import Resolver, is_relative

_CANVAS_FILE = re.compile(r'("file"\s*:\s*)("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")')
_LOST_IN_ESCAPES = re.compile(r"""[\\'"]""")
_UNICODE_ESCAPE = re.compile(r"\\[uUx][0-9a-fA-F]{2}")


class Rewritten(NamedTuple):
    """`originals` gives the old spelling of each new target. `mended` links led nowhere, and now do."""

    text: str
    originals: dict[str, str]
    ambiguous: list[str]
    mended: int


class Move:
    def __init__(self, paths: Iterable[str], old: str, new: str) -> None:
        self.old, self.new = old, new
        paths = list(paths)
        self._before, self._after = Resolver(paths), Resolver(map(self.moved, paths))
        self._names = {_LOST_IN_ESCAPES.sub("", name_of(path)) for path in (old, new)}

    def moved(self, path: str) -> str:
        return self.new if path == self.old else path

    def is_namesake(self, path_or_target: str) -> bool:
        return name_of(path_or_target) in (name_of(self.old), name_of(self.new))

    def may_concern(self, text: str) -> bool:
        """A quick test that spares most notes the parser."""
        forms = [fold(_LOST_IN_ESCAPES.sub("", form)) for form in {text, unquote(text)}]
        return any(name in form for form in forms for name in self._names) or bool(
            _UNICODE_ESCAPE.search(text)
        )

    def rewrite(self, path: str, text: str) -> Rewritten:
        if not is_note(path):
            return Rewritten(_CANVAS_FILE.sub(self._canvas_card, text), {}, [], 0)
        markup = read_markup(text)
        targets, ambiguous, mended = [], [], 0
        for link in markup.links:
            meant = self._before.resolve(link.target, path)
            reached = self._after.resolve(link.target, self.moved(path))
            targets.append(
                self._target(link, path, meant[0]) if link.target and len(meant) == 1 else link.target
            )
            if len(meant) > 1 and (self.old in meant or reached[:1] != meant[:1]):
                ambiguous.append(link.text)
            mended += bool(reached and not meant)
        habit = encoding_habit(text, markup.links)
        spellings = {
            link: spell(target, link, text, habit)
            for link, target in zip(markup.links, targets, strict=True)
            if target != link.target
        }
        result = _respelt(text, spellings)
        again = read_markup(result) if spellings else markup
        if [link.target for link in again.links] != targets or (
            again.properties.problem and not markup.properties.problem
        ):
            raise InvalidInputError(f"{self.new} would break the markup around a link in {path}")
        originals = {new: text[link.start : link.end] for link, new in spellings.items()}
        return Rewritten(result, originals, ambiguous, mended)

    def _target(self, link: Link, source: str, meant: str) -> str:
        """The form nearest to the link's own that leads to the same file, and to no other."""
        if self.old != source and not self.is_namesake(link.target):
            return link.target
        if self.old not in (source, meant) and self._after.resolve(link.target, source) == [meant]:
            return link.target
        for target in self._forms(link, source, meant):
            if self._after.resolve(target, self.moved(source)) == [self.moved(meant)]:
                return target
        raise InvalidInputError(f"no link from {source} could tell {self.moved(meant)} from its namesakes")

    def _forms(self, link: Link, source: str, meant: str) -> Iterator[str]:
        target, destination = link.target, self.moved(meant)
        folder = folder_of(self.moved(source))
        whole = destination if is_note(target) else bare(destination)
        relative = posixpath.relpath(f"/{whole}", f"/{folder}")
        dotted = relative if is_relative(relative) else f"./{relative}"
        prefix = target[: max(target.rfind("/"), target.rfind("\\")) + 1]
        same_name = meant.rpartition("/")[2] == destination.rpartition("/")[2]
        # Other programs read a markdown link as a path from its note, so one that is such a path stays one.
        is_path = is_relative(target) or (
            link.form != "wiki" and bare(fold(posixpath.join(folder_of(source), target))) == bare(fold(meant))
        )
        if not is_path or (folder, folder_of(destination)) == (folder_of(source), folder_of(meant)):
            yield target if same_name else prefix + whole.rpartition("/")[2]
        if is_path:
            yield from (dotted,) if target.startswith("./") else (relative, dotted)
        yield from ("/" * target.startswith("/") + whole, destination)

    def _canvas_card(self, match: re.Match[str]) -> str:
        is_the_note = fold(json.loads(match[2], strict=False)) == fold(self.old)
        return match[1] + json.dumps(self.new, ensure_ascii=False) if is_the_note else match[0]


def restore_targets(text: str, originals: Mapping[str, str]) -> str:
    """Undo a rewrite in a note that has been edited since."""
    written = {link: text[link.start : link.end] for link in read_markup(text).links}
    return _respelt(text, {link: originals[each] for link, each in written.items() if each in originals})


def _respelt(text: str, spellings: Mapping[Link, str]) -> str:
    pieces, position = [], 0
    for link, spelling in spellings.items():
        pieces += [text[position : link.start], spelling]
        position = link.end
    return "".join(pieces) + text[position:]
