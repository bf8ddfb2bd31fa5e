"""What the module of each agent is given, and what it returns."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from memex.domain.loose_json import Object
from memex.models.agents import processes
from memex.text.secrets import redact

# By these a program takes itself for part of the session or the IDE that started Memex.
_OF_A_SESSION = ("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "GEMINI_CLI_IDE_")
# No hook of Memex's acts, and no colour or backtrace buries the message of an error.
_QUIET = {"MEMEX_HOOKS": "off", "NO_COLOR": "1", "RUST_BACKTRACE": "0"}


class Answer(NamedTuple):
    """`tokens` counts what was read and written, as the program reports it."""

    text: str
    tokens: int


class AgentFailedError(Exception):
    """The program gave no answer. The message is in its own words."""


@dataclass(frozen=True)
class Call:
    """`folder` is private, and holds only the file of `instructions`. An empty `model` means the default."""

    program: str
    model: str
    folder: Path
    instructions: Path
    seconds: int

    def run(
        self, arguments: Sequence[str], given: str = "", variables: Mapping[str, str | None] | None = None
    ) -> processes.Ended:
        """Run the program with the user's login and without Memex's hooks. A variable of None is unset."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_OF_A_SESSION)}
        wanted = inherited | _QUIET | dict(variables or {})
        environment = {name: value for name, value in wanted.items() if value is not None}
        try:
            return processes.run([self.program, *arguments], given, self.folder, environment, self.seconds)
        except subprocess.TimeoutExpired:
            raise AgentFailedError(f"it did not answer within {self.seconds} s") from None


def total(counts: Object, *names: str) -> int:
    """Add up those of these fields that are whole numbers."""
    return sum(count for name in names if type(count := counts.get(name)) is int)


def last_words(said: str) -> str:
    """Return the end of what a failed program printed, on one line and without secrets."""
    return " ".join(redact(said[-4000:]).split())[-300:]
