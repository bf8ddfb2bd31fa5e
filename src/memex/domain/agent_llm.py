"""The names by which the user's own coding agent is chosen as an LLM: `codex`, or `codex/MODEL`."""

import re
from typing import NamedTuple

from memex.domain.errors import InvalidInputError

PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini-cli": "gemini"}
# Stored apart from the `llm` property, so that jobs which call an LLM per text cannot spend a subscription.
PROPERTY = "agent_llm"
JOB_KIND = "distil"
# The agent's working folder under MEMEX_HOME. Conversations held there are not the user's.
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
    """Split `AGENT` or `AGENT/MODEL` into its parts. Return None if it does not name a coding agent."""
    agent, slash, model = name.strip().partition("/")
    if agent.lower() not in PROGRAMS:
        return None
    if slash and not re.fullmatch(r"\w[\w.:/@\[\]-]{0,199}", model, re.ASCII):
        raise InvalidInputError(f"the model's name is missing or malformed; write {agent}, or {agent}/MODEL")
    return AgentName(agent.lower(), "" if model == "default" else model)
