"""The helpers that front ends need besides the public classes. None of this is public.

Front ends import only `api` and `domain`, so this is the full list of what else they depend on.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from memex.domain.names import LOADED_BY
from memex.domain.settings import Settings
from memex.domain.untrusted import safe
from memex.hooks.exclusions import Exclusions as Exclusions
from memex.hooks.exclusions import why_not_capturing as why_not_capturing
from memex.hooks.spool import log_file
from memex.ingest.projects import project_folder as project_folder
from memex.ingest.projects import repository_folder as repository_folder
from memex.text.decoding import decode as decode
from memex.text.secrets import redact as redact
from memex.text.tokens import count_tokens as count_tokens
from memex.text.tokens import fitting_length as fitting_length
from memex.text.tokens import one_line_preview as one_line_preview

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase
    from memex.api.memex import Memex
    from memex.domain.reports import Check
    from memex.hooks.reminders import excerpt as excerpt
    from memex.runtime.config import approve_project_file as approve_project_file
    from memex.runtime.config import ollama_offers as ollama_offers
    from memex.runtime.config import set_value as set_value
    from memex.runtime.config import starter_text as starter_text
    from memex.runtime.config import unset_value as unset_value
    from memex.runtime.context import AGENTS_JOBS as AGENTS_JOBS
    from memex.runtime.exports import write_page as write_page
    from memex.runtime.freshness import progress_display as progress_display
    from memex.runtime.instance import store_spooled as store_spooled
    from memex.search.output import fit as fit
    from memex.wiki.sources import local_files as local_files

# These are imported on first use, since every command imports this module and few need them.
_LAZY = {
    "AGENTS_JOBS": "memex.runtime.context.AGENTS_JOBS",
    "approve_project_file": "memex.runtime.config.approve_project_file",
    "excerpt": "memex.hooks.reminders.excerpt",
    "fit": "memex.search.output.fit",
    "local_files": "memex.wiki.sources.local_files",
    "ollama_offers": "memex.runtime.config.ollama_offers",
    "progress_display": "memex.runtime.freshness.progress_display",
    "set_value": "memex.runtime.config.set_value",
    "starter_text": "memex.runtime.config.starter_text",
    "store_spooled": "memex.runtime.instance.store_spooled",
    "unset_value": "memex.runtime.config.unset_value",
    "write_page": "memex.runtime.exports.write_page",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _LAZY[name].rpartition(".")
    return getattr(import_module(module), attribute)


def work_in(mx: "Memex", directory: Path) -> None:
    """Say where a server's one client works, so that it sees the shared files of that working tree."""
    from memex.api.memex import runtime_of

    runtime_of(mx).directory = directory


def backup_checks(kb: "KnowledgeBase") -> "Iterator[Check]":
    """Say when the last rolling backup was taken, or why there is none."""
    from memex.api.knowledge_base import context_of
    from memex.runtime import backups

    return backups.checks(context_of(kb))


def multilingual_offer(kb: "KnowledgeBase") -> str | None:
    """Return advice to switch to the multilingual model, if much of a knowledge base is not English."""
    from memex.api.knowledge_base import context_of
    from memex.runtime import config

    with context_of(kb).db.read() as tx:
        return config.multilingual_offer(tx)


def use_model_for_locale(kb: "KnowledgeBase") -> str | None:
    """Give an empty knowledge base the multilingual model if the locale is not English, and say so."""
    from memex.api.knowledge_base import context_of
    from memex.runtime import config

    return config.use_model_for_locale(context_of(kb))


def rules_loaded_by(kb: "KnowledgeBase", editor: str, project: str) -> list[str]:
    """Return the ids of the imported rules that an editor loads by itself when it works in a project."""
    from memex.api.knowledge_base import context_of
    from memex.storage.records import sources

    with context_of(kb).db.read() as tx:
        return [rule.id for rule in sources.imported_rules(tx, [project, ""], LOADED_BY + editor)]


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(redact(super().format(record)))


def start_logging(settings: Settings) -> None:
    """Send log messages, without secrets, to standard error at the level that the settings give."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_RedactingFormatter("%(name)s: %(message)s"))
    logging.basicConfig(
        level=logging.ERROR if settings.log == "error" else logging.WARNING, handlers=[handler], force=True
    )
    logging.getLogger("memex").setLevel(settings.log.upper())


def start_log_file() -> None:
    """Also write Memex's warnings to a file, for a server whose standard error an editor hides.

    Warnings quote no stored text, so erasing a record has no log file to clean.
    """
    with suppress(OSError):
        handler = logging.FileHandler(log_file("server.log"), encoding="utf-8", delay=True)
        handler.setLevel(logging.WARNING)
        handler.setFormatter(_RedactingFormatter("%(asctime)s %(process)d %(name)s: %(message)s"))
        logging.getLogger("memex").addHandler(handler)
