"""Read one note, and parse it into what the index stores."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.ingest.cutting import cut
from memex.ingest.files import read_bytes
from memex.storage.passages import PassageRow
from memex.text.decoding import decode
from memex.text.links import read_markup
from memex.vault.paths import title_of

_ENCODING_ADVICE = re.compile(r", or name its encoding.*")


class Parsed(NamedTuple):
    """A note's text and its parts. `targets` are its links as written."""

    text: str
    aliases: list[str]
    tags: list[str]
    targets: list[str]
    passages: list[PassageRow]
    problem: str | None


def read_text(file: Path, path: str) -> str:
    """Return the text of a file, which errors call `path`."""
    with known_as(file, path):
        return decode(read_bytes(file, limits.DOCUMENT_BYTES), path)


@contextmanager
def known_as(file: Path, path: str) -> Iterator[None]:
    """Reword errors to call the file `path`, and to leave out `--encoding`, which these commands lack."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(_ENCODING_ADVICE.sub("", str(error).replace(str(file), path))) from None


def parse(path: str, text: str, earlier: list[str]) -> Parsed:
    """Split a note into its properties, links and passages.

    `earlier` are the passages that it had before. An empty note gets one passage, so that its title finds it.
    """
    markup, title = read_markup(text), title_of(path)
    problem = markup.properties.problem
    return Parsed(
        text=text,
        aliases=markup.properties.aliases,
        tags=markup.tags,
        targets=[link.target for link in markup.links if link.target],
        passages=cut(text, title=title, earlier=earlier) or cut(title.strip() or path),
        problem=problem and f"{path}: {problem}, so they are read as plain text",
    )
