"""One call to an agent's program: its inputs, its answer and its failure."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from memex.domain.loose_json import Object
from memex.models.agents import processes
from memex.text.secrets import redact

# Inherited, these would make a program act as part of the session or the IDE that started Memex.
_SESSION_VARIABLES = ("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "GEMINI_CLI_IDE_")
# Switch off Memex's hooks, and the colours and backtraces that would bury an error's message.
_QUIET_VARIABLES = {"MEMEX_HOOKS": "off", "NO_COLOR": "1", "RUST_BACKTRACE": "0"}


class Answer(NamedTuple):
    """An agent's reply. `tokens` counts input and output, as the program reports them."""

    text: str
    tokens: int


class AgentFailedError(Exception):
    """The program gave no answer. The message is what it printed."""


@dataclass(frozen=True)
class Call:
    """One call to an agent's program.

    `folder` is private, and starts with only the `instructions` file. An empty `model` means the default.
    """

    program: str
    model: str
    folder: Path
    instructions: Path
    seconds: int

    def run(
        self, arguments: Sequence[str], stdin: str = "", variables: Mapping[str, str | None] | None = None
    ) -> processes.Ended:
        """Run the program with the user's login and without Memex's hooks. A variable of None is unset."""
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(_SESSION_VARIABLES)
        }
        wanted = inherited | _QUIET_VARIABLES | dict(variables or {})
        environment = {name: value for name, value in wanted.items() if value is not None}
        try:
            return processes.run([self.program, *arguments], stdin, self.folder, environment, self.seconds)
        except subprocess.TimeoutExpired:
            raise AgentFailedError(f"it did not answer within {self.seconds} s") from None


def total(counts: Object, *names: str) -> int:
    """Return the sum of these fields, skipping any that is not an integer."""
    return sum(count for name in names if type(count := counts.get(name)) is int)


def last_words(output: str) -> str:
    """Return the end of what a failed program printed, on one line and without secrets."""
    return " ".join(redact(output[-4000:]).split())[-300:]
