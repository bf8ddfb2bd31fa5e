"""What a page claims: the contradictions that it flags."""

import re

from memex.domain.names import source_address
from memex.domain.vaults import Contradiction
from memex.storage import filters, properties
from memex.storage.files import vaults
from memex.text import markdown, terms
from memex.text.secrets import redact
from memex.wiki.directory import RAW, WikiContext, decode_text
from memex.wiki.pages import is_page, plain_text

# `> **Contradiction:**`, however a model or a person varies its marks, or Obsidian's callout.
_FLAG = re.compile(
    r"^[> \t]*+(?:[-*+] )?(?:\[!contradiction\][+-]?|\[!\w+\][+-]? contradiction\b:?"
    r"|[^\w\n#]{0,6}contradiction(?:[*_]{0,3}:[*_]{0,3}|[*_]{2}))",
    re.IGNORECASE | re.MULTILINE,
)
_LINE_MARKS = re.compile(r"^[> \t]*+(?:[-*+] )?", re.MULTILINE)
_MAX_FLAG_CHARACTERS, _MAX_PASSAGES = 2000, 5000


def flags_in(text: str) -> list[str]:
    """Return the words of each contradiction that a page's text flags, outside code."""
    if not _FLAG.search(text):
        return []
    flags = [flag for span in markdown.prose_spans(text, 0) for flag in _FLAG.finditer(text, *span)]
    found = []
    for flag, limit in zip(flags, [*(flag.start() for flag in flags[1:]), len(text)], strict=False):
        section = re.split(r"\n#{1,6} ", text[flag.end() : min(limit, flag.end() + _MAX_FLAG_CHARACTERS)])[0]
        first, *rest = re.split(r"\n[ \t]*\n", section)
        # A flag that cites nothing is only a heading for the claims beneath it.
        flagged = first if f"{RAW}/" in first else "\n".join([first, *rest[:1]])
        found.append(redact(plain_text(_LINE_MARKS.sub("", flagged))))
    return found


def contradictions(site: WikiContext) -> list[Contradiction]:
    """Return what the pages flag, by path.

    The keyword index says which pages to open. Their files say the rest, so a flag goes as soon as it is
    deleted.
    """
    with site.db.read() as tx:
        where = filters.in_vaults([properties.get_all(tx).get("wiki_vault", "")])
        holders = tx.keyword_candidates(
            [word.term for word in terms.words("contradiction")], where, _MAX_PASSAGES
        )
        rows = vaults.files_of(tx, {row["owner_id"] for row in holders})
    with site.folder.file_errors():
        return [
            Contradiction(uri=source_address(row.source_id), path=row.path, text=text)
            for row in sorted(rows, key=lambda row: row.path)
            if row.source_id and is_page(row.path) and (file := site.folder.pages / row.path).is_file()
            for text in flags_in(decode_text(file.read_bytes()) or "")
        ]
