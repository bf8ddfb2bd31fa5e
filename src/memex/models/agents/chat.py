"""A `ChatModel` that runs the user's agent: one call at a time, within a daily cap, and leaving no files."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from memex.domain.errors import MissingKeyError, ProviderError, RateLimitError
from memex.domain.names import AGENT_LLM_FOLDER, AgentName
from memex.domain.settings import Settings
from memex.models.agents import programs
from memex.models.agents.programs import AgentFailedError, Answer, Call, error_excerpt
from memex.models.chat import with_schema
from memex.storage.database import Database
from memex.storage.operations import usage

RETRY_SECONDS, BLOCKED_SECONDS = 600, 3600

_ASK: dict[str, Callable[[Call, str], Answer]] = {
    "claude-code": programs.ask_claude_code,
    "codex": programs.ask_codex,
    "gemini-cli": programs.ask_gemini_cli,
}
# Failures that have nothing to do with the text: the subscription is used up, or the user is logged out.
_BLOCKED = re.compile(
    r"(?:usage|rate|session|weekly).?limit|hit your|quota|\b(?:401|429)\b|log ?in\b|logged (?:in|out)"
    r"|authenticat|authori[sz]|oauth|auth method|api.?key",
    re.IGNORECASE,
)


class AgentChat:
    """A `ChatModel` that runs an agent's program. The text that it is given must be JSON."""

    def __init__(self, name: AgentName, db: Database, settings: Settings) -> None:
        self._name, self._db, self._settings = name, db, settings

    def complete(self, instructions: str, text: str, schema: Mapping[str, Any]) -> str:
        name = self._name
        if not (program := shutil.which(name.program)):
            raise MissingKeyError(f"there is no {name.program} on the PATH; to try here, run: memex jobs run")
        with self._work_folder() as folder:
            self._count_call()
            file = folder / "instructions.md"
            file.write_text(with_schema(instructions, schema), "utf-8")
            call = Call(
                str(Path(program).absolute()), name.model, folder, file, self._settings.provider_timeout
            )
            try:
                answer = _ASK[name.agent](call, text)
            except (AgentFailedError, OSError) as error:
                raise self._failure(str(error)) from None
        with self._db.write() as tx:
            usage.add_agent_usage(tx, tokens=answer.tokens)
        return answer.text

    def _count_call(self) -> None:
        """Count a call against the daily cap before making it, so that failed and killed calls count too."""
        cap = self._settings.agent_calls_a_day
        with self._db.write() as tx:
            if usage.get_agent_usage(tx).calls_today >= cap:
                raise RateLimitError(
                    f"{self._name} has had its calls for today ({cap:,}); see the agent_calls_a_day setting",
                    retry_after=usage.seconds_left_today(),
                )
            usage.add_agent_usage(tx, calls=1)

    @contextmanager
    def _work_folder(self) -> Iterator[Path]:
        """Yield an empty folder, under a lock, and delete it afterwards.

        Its path is always the same, since Gemini CLI keeps a list of every folder that it has run in.
        """
        folder = self._settings.home / AGENT_LLM_FOLDER
        with FileLock(folder.with_suffix(".lock")):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def _failure(self, message: str) -> ProviderError:
        """Return the error for a failed call, with a longer wait if out of quota or logged out."""
        message = error_excerpt(message) or "it gave no answer"
        if _BLOCKED.search(message):
            return RateLimitError(f"{self._name} is not available: {message}", retry_after=BLOCKED_SECONDS)
        return ProviderError(f"{self._name} failed: {message}", retry_after=RETRY_SECONDS)
