"""Rewrite a file after a note has moved, so that each link leads where it did and no other byte changes."""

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
_QUOTING = re.compile(r"""[\\'"]""")
_UNICODE_ESCAPE = re.compile(r"\\[uUx][0-9a-fA-F]{2}")


class Rewritten(NamedTuple):
    """A file's text after a move.

    `originals` gives the old spelling of each new link target. `ambiguous` links were left as they are.
    `repaired` counts the broken links that the move makes work.
    """

    text: str
    originals: dict[str, str]
    ambiguous: list[str]
    repaired: int


class Move:
    """The move of one note from `old` to `new`, in a vault that has these `paths`."""

    def __init__(self, paths: Iterable[str], old: str, new: str) -> None:
        self.old, self.new = old, new
        paths = list(paths)
        self._before, self._after = Resolver(paths), Resolver(map(self.moved, paths))
        self._names = {_QUOTING.sub("", name_of(path)) for path in (old, new)}

    def moved(self, path: str) -> str:
        """Return where a file is after the move."""
        return self.new if path == self.old else path

    def has_same_name(self, path_or_target: str) -> bool:
        """Return whether a file or link has the note's old name or its new one."""
        return name_of(path_or_target) in (name_of(self.old), name_of(self.new))

    def may_concern(self, text: str) -> bool:
        """Return False if the text cannot link to the note. It is quick, and spares most notes the parser."""
        forms = [fold(_QUOTING.sub("", form)) for form in {text, unquote(text)}]
        return any(name in form for form in forms for name in self._names) or bool(
            _UNICODE_ESCAPE.search(text)
        )

    def rewrite(self, path: str, text: str) -> Rewritten:
        """Update the links in a note or canvas. Raise if the new text would not parse to the same links."""
        if not is_note(path):
            return Rewritten(_CANVAS_FILE.sub(self._rewrite_card, text), {}, [], 0)
        markup = read_markup(text)
        targets, ambiguous, repaired = [], [], 0
        for link in markup.links:
            meant = self._before.resolve(link.target, path)
            reached = self._after.resolve(link.target, self.moved(path))
            targets.append(
                self._new_target(link, path, meant[0]) if link.target and len(meant) == 1 else link.target
            )
            if len(meant) > 1 and (self.old in meant or reached[:1] != meant[:1]):
                ambiguous.append(link.text)
            if reached and not meant:
                repaired += 1
        encoding = encoding_habit(text, markup.links)
        spellings = {
            link: spell(target, link, text, encoding)
            for link, target in zip(markup.links, targets, strict=True)
            if target != link.target
        }
        result = _replace_targets(text, spellings)
        reparsed = read_markup(result) if spellings else markup
        if [link.target for link in reparsed.links] != targets or (
            reparsed.properties.problem and not markup.properties.problem
        ):
            raise InvalidInputError(f"{self.new} would break the markup around a link in {path}")
        originals = {new: text[link.start : link.end] for link, new in spellings.items()}
        return Rewritten(result, originals, ambiguous, repaired)

    def _new_target(self, link: Link, source: str, meant: str) -> str:
        """Return the target, as like the old one as possible, that leads to `meant` and to no other file."""
        if self.old != source and not self.has_same_name(link.target):
            return link.target
        if self.old not in (source, meant) and self._after.resolve(link.target, source) == [meant]:
            return link.target
        for target in self._spellings(link, source, meant):
            if self._after.resolve(target, self.moved(source)) == [self.moved(meant)]:
                return target
        raise InvalidInputError(f"no link from {source} could tell {self.moved(meant)} from its namesakes")

    def _spellings(self, link: Link, source: str, meant: str) -> Iterator[str]:
        """Yield ways to write a link to `meant` after the move, those most like the present link first."""
        target, destination = link.target, self.moved(meant)
        folder = folder_of(self.moved(source))
        whole = destination if is_note(target) else bare(destination)
        relative = posixpath.relpath(f"/{whole}", f"/{folder}")
        dotted = relative if is_relative(relative) else f"./{relative}"
        prefix = target[: max(target.rfind("/"), target.rfind("\\")) + 1]
        same_name = meant.rpartition("/")[2] == destination.rpartition("/")[2]
        # Other programs read a markdown link as a relative path, so a link that works as one must stay one.
        is_path = is_relative(target) or (
            link.form != "wiki" and bare(fold(posixpath.join(folder_of(source), target))) == bare(fold(meant))
        )
        if not is_path or (folder, folder_of(destination)) == (folder_of(source), folder_of(meant)):
            yield target if same_name else prefix + whole.rpartition("/")[2]
        if is_path:
            yield from (dotted,) if target.startswith("./") else (relative, dotted)
        yield f"/{whole}" if target.startswith("/") else whole
        yield destination

    def _rewrite_card(self, match: re.Match[str]) -> str:
        """Update the `file` of a canvas card if it is the moved note."""
        is_the_note = fold(json.loads(match[2], strict=False)) == fold(self.old)
        return match[1] + json.dumps(self.new, ensure_ascii=False) if is_the_note else match[0]


def restore_targets(text: str, originals: Mapping[str, str]) -> str:
    """Give links their old targets back, to undo a rewrite in a note that has been edited since."""
    written = {link: text[link.start : link.end] for link in read_markup(text).links}
    return _replace_targets(
        text, {link: originals[target] for link, target in written.items() if target in originals}
    )


def _replace_targets(text: str, spellings: Mapping[Link, str]) -> str:
    pieces, position = [], 0
    for link, spelling in spellings.items():
        pieces += [text[position : link.start], spelling]
        position = link.end
    return "".join(pieces) + text[position:]
