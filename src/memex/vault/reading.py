"""One note, from its bytes to what is stored of it."""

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

_ADVICE_ON_FLAGS = re.compile(r", or name its encoding.*")


class Parsed(NamedTuple):
    text: str
    aliases: list[str]
    tags: list[str]
    targets: list[str]
    passages: list[PassageRow]
    problem: str | None


def read_text(file: Path, path: str) -> str:
    with known_as(file, path):
        return decode(read_bytes(file, limits.DOCUMENT_BYTES), path)


@contextmanager
def known_as(file: Path, path: str) -> Iterator[None]:
    """A refusal names the file by this path, and offers no `--encoding`: these commands have none."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(_ADVICE_ON_FLAGS.sub("", str(error).replace(str(file), path))) from None


def parse(path: str, text: str, earlier: list[str]) -> Parsed:
    """`earlier` are the passages that the note had. An empty note has one, so that its title finds it."""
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
