"""The names by which the user's own coding agent is chosen as an LLM: `codex`, or `codex/MODEL`."""

import re
from typing import NamedTuple

from memex.domain.errors import InvalidInputError

PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini-cli": "gemini"}
# It has a property of its own, so that nothing which calls an LLM for each text can spend a subscription.
PROPERTY = "agent_llm"
JOB_KIND = "distil"
# The folder under MEMEX_HOME in which it runs. No conversation that took place there is the user's.
FOLDER = "memex-agent-llm"


class AgentName(NamedTuple):
    agent: str
    model: str = ""

    @property
    def program(self) -> str:
        return PROGRAMS[self.agent]

    def __str__(self) -> str:
        return f"{self.agent}/{self.model}" if self.model else self.agent


def parse(name: str) -> AgentName | None:
    """Return None for a name that is not an agent's."""
    agent, slash, model = name.strip().partition("/")
    if agent.lower() not in PROGRAMS:
        return None
    if slash and not re.fullmatch(r"\w[\w.:/@\[\]-]{0,199}", model, re.ASCII):
        raise InvalidInputError(f"the model's name is missing or malformed; write {agent}, or {agent}/MODEL")
    return AgentName(agent.lower(), "" if model == "default" else model)
