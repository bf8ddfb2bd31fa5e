"""The names by which Logseq links to a page, which are not always its file's name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from urllib.parse import unquote

from memex.domain import limits
from memex.domain.errors import MemexError
from memex.ingest.files import read_bytes
from memex.text.dates import MONTHS, WEEKDAYS
from memex.text.markdown import Properties
from memex.vault.links import folder_of, title_of

SETTINGS_FOLDER = "logseq/"
# Logseq keeps earlier copies of the pages in these.
BACKUP_FOLDERS = ("logseq/bak/", "logseq/version-files/")

_DEFAULT_JOURNAL_TITLE = "MMM do, yyyy"
_JOURNAL_TITLE_SETTING = re.compile(r'(?m)^[^;\n]*:journal/page-title-format\s+"([^"\n]{1,60})"')
_JOURNAL_FILE = re.compile(r"(\d{4})[_-](\d\d)[_-](\d\d)")
_DATE_FIELD = re.compile(r"yyyy|MMMM|MMM|MM|M|EEEE|E+|do|dd|d")


def journal_title_format(root: str) -> str:
    """Return how a vault's links spell the days of its journal."""
    with suppress(MemexError):
        settings = read_bytes(Path(root, SETTINGS_FOLDER, "config.edn"), limits.MIB)
        if setting := _JOURNAL_TITLE_SETTING.search(settings.decode(errors="replace")):
            return setting[1]
    return _DEFAULT_JOURNAL_TITLE


def page_name(path: str) -> str:
    """Return a file's name with Logseq's escapes undone: `___` for a slash, and percent codes."""
    name = re.sub(r"(?<=[^_])___(?=[^_])", "/", title_of(path))
    try:
        decoded = unquote(name, errors="strict")
    except UnicodeDecodeError:
        return name
    return decoded if decoded.isprintable() else name


def other_names(path: str, properties: Properties, journal_title: str = _DEFAULT_JOURNAL_TITLE) -> list[str]:
    """Return the names, other than its file's, by which a link may mean this note.

    Obsidian follows no title or alias, so those in YAML count only in Logseq's folder of pages.
    """
    names = [page_name(path), *_journal_names(path, journal_title)]
    if properties.is_logseq or folder_of(path) == "pages":
        names += [properties.title or "", *properties.values.get("alias", ())]
    return [name for name in dict.fromkeys(names) if name and name != title_of(path)]


def _journal_names(path: str, journal_title: str) -> Iterator[str]:
    """Yield a journal's day in the vault's format, and in those that links had before it was chosen."""
    if not (folder_of(path).endswith("journals") and (parts := _JOURNAL_FILE.fullmatch(title_of(path)))):
        return
    with suppress(ValueError):  # No such day.
        day = date(*map(int, parts.groups()))
        yield from (_spelt(day, form) for form in (journal_title, _DEFAULT_JOURNAL_TITLE, "yyyy-MM-dd"))


def _spelt(day: date, form: str) -> str:
    """Write a day by a pattern such as `MMM do, yyyy`. Logseq's names are English in any locale."""
    month, weekday = MONTHS[day.month - 1].title(), WEEKDAYS[day.weekday()].title()
    ending = "th" if 11 <= day.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    fields = {"yyyy": day.year, "MMMM": month, "MMM": month[:3], "MM": f"{day.month:02}", "M": day.month}
    fields |= {"EEEE": weekday, "do": f"{day.day}{ending}", "dd": f"{day.day:02}", "d": day.day}
    return _DATE_FIELD.sub(lambda field: str(fields.get(field[0], weekday[:3])), form)
