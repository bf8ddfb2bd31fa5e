"""What an agent is in the middle of when a prompt arrives: the query for its reminders."""

from collections.abc import Sequence
from typing import NamedTuple

from memex.domain.hooks import is_agent
from memex.hooks.branches import work_branch
from memex.storage import recall
from memex.storage.database import Transaction
from memex.text.tokens import ends_of

MAX_PROMPT = 2000
# The conversation so far is its last few turns, and the ends of each.
MAX_TURNS, MAX_TURN = 6, 1000
TAIL_BYTES = 200_000


class Situation(NamedTuple):
    """What an agent is doing when a prompt arrives.

    `earlier` holds the turns before the prompt, and `requests` counts the user's among them.
    """

    prompt: str
    earlier: Sequence[str] = ()
    requests: int = 0
    branch: str = ""
    files: Sequence[str] = ()


def observe(
    tx: Transaction, prompt: str, thread: str, branch: str, editor: str, transcript: str
) -> Situation:
    """Read the conversation so far from its stored turns or, if no answer is stored, its transcript."""
    stored = recall.latest_turns(tx, thread, MAX_TURNS) if thread else []
    turns = [(turn["speaker"], turn["content"]) for turn in stored]
    files = [
        path
        for paths in recall.changed_files(tx, {turn["exchange_id"] for turn in stored}).values()
        for path in paths
    ]
    if transcript and not any(is_agent(speaker) for speaker, _ in turns):
        turns, files, logged_branch = _read_transcript(editor, transcript)
        branch = branch or work_branch(logged_branch)
    if turns and turns[-1][1].strip() == prompt.strip():
        turns.pop()
    turns = turns[-MAX_TURNS:]
    return Situation(
        ends_of(prompt, MAX_PROMPT),
        [ends_of(text, MAX_TURN) for _, text in turns],
        max(sum(not is_agent(speaker) for speaker, _ in turns), bool(turns)),
        branch,
        files,
    )


def _read_transcript(editor: str, transcript: str) -> tuple[list[tuple[str, str]], list[str], str]:
    """Return the last turns of a transcript, without narration, and their changed files and branch."""
    from memex.editors.events import Action, Turn
    from memex.editors.transcripts.tail import last_events

    turns: list[tuple[str, str]] = []
    files, known, narrating = [], dict[str, str](), False
    for event in last_events(editor, transcript, TAIL_BYTES, known=known):
        if isinstance(event, Action):
            files += [path.replace("\\", "/") for path in event.files]
            narrating = bool(turns) and is_agent(turns[-1][0])
        elif isinstance(event, Turn) and not event.abandoned:
            if narrating and is_agent(event.speaker):
                turns.pop()
            turns.append((event.speaker, event.text))
            narrating = False
    return turns, files, known.get("branch", "")
