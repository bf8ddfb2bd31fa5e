"""What front ends need from the lower layers besides the public classes. None of it is public."""

import logging
import sys
from contextlib import suppress

from memex.domain.printing import safe
from memex.domain.settings import Settings
from memex.hooks.excerpts import excerpt
from memex.hooks.exclusions import Exclusions, why_not_capturing
from memex.hooks.failures import log_file
from memex.ingest.projects import project_folder, repository_folder
from memex.search.budget import fit
from memex.storage import durable
from memex.text.decoding import decode
from memex.text.secrets import redact
from memex.text.tokens import count_tokens, fitting_length, one_line_preview

__all__ = [
    "Exclusions",
    "count_tokens",
    "decode",
    "durable",
    "excerpt",
    "fit",
    "fitting_length",
    "one_line_preview",
    "project_folder",
    "redact",
    "repository_folder",
    "start_log_file",
    "start_logging",
    "why_not_capturing",
]


class _WithoutSecrets(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(redact(super().format(record)))


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_WithoutSecrets("%(name)s: %(message)s"))
    logging.basicConfig(
        level=logging.ERROR if settings.log == "error" else logging.WARNING, handlers=[handler], force=True
    )
    logging.getLogger("memex").setLevel(settings.log.upper())


def start_log_file() -> None:
    """For a server, whose standard error an editor hides. Only Memex's warnings go there, and they quote
    no stored text, so erasing a record has no log file to clean.
    """
    with suppress(OSError):
        handler = logging.FileHandler(log_file("server.log"), encoding="utf-8", delay=True)
        handler.setLevel(logging.WARNING)
        handler.setFormatter(_WithoutSecrets("%(asctime)s %(process)d %(name)s: %(message)s"))
        logging.getLogger("memex").addHandler(handler)
