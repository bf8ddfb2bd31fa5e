"""Conversations and their diaries."""

from typing import Annotated

from pydantic import Field

from memex.domain.journal import Conversation, Diary, Mined, Recall
from memex.frontends.http.routes.parameters import Folder, Limit, Offset, Text
from memex.frontends.http.routing import Body, Call, Routes

routes = Routes("Journal")


class Transcript(Body):
    transcript: Annotated[
        Text,
        Field(
            description='Its text: "Speaker: text" lines, or an editor\'s transcript. No file is read.',
            examples=["Dana: We decided to use Kafka for billing."],
        ),
    ]
    folder: Folder = ""


class NewDiary(Body):
    session_id: Text
    title: str | None = None
    summary: str | None = None
    content: str | None = None
    exchange_count: Offset = 0
    folder: Folder = ""


@routes.writes("POST", "/mine")
def mine(call: Call, body: Transcript) -> Mined:
    """Store a conversation's turns and what they settle. A second run adds only what is new."""
    return call.kb.journal.mine(body.transcript, folder=body.folder, wait=False)


@routes.writes("POST", "/diaries", status=201)
def write_diary(call: Call, body: NewDiary) -> Diary:
    """A conversation has one diary. Writing again revises the parts given."""
    return call.kb.journal.write_diary(**body.model_dump(), trust=call.trust)


@routes.reads("GET", "/diaries", key="diaries")
def list_diaries(
    call: Call, folder: Folder | None = None, limit: Limit = 50, offset: Offset = 0
) -> list[Diary]:
    return call.kb.journal.diaries(folder=folder, limit=limit, offset=offset)


@routes.reads("GET", "/diaries/{session_id:path}")
def get_diary(call: Call, session_id: str) -> Diary:
    return call.kb.journal.diary(session_id)


@routes.reads("GET", "/conversations", key="conversations")
def list_conversations(
    call: Call,
    folder: Folder | None = None,
    branch: str | None = None,
    file: str | None = None,
    limit: Limit = 10,
    offset: Offset = 0,
) -> list[Conversation]:
    """The latest conversations, each with its goal, outcome, changed files and open to-dos."""
    return call.kb.journal.conversations(folder=folder, branch=branch, file=file, limit=limit, offset=offset)


@routes.reads("GET", "/recalls", key="recalls")
def list_recalls(
    call: Call, conversation: str | None = None, silent: bool = True, limit: Limit = 20, offset: Offset = 0
) -> list[Recall]:
    """What hooks gave to agents, and why. `silent` includes the prompts that were given nothing."""
    return call.kb.journal.recalls(conversation=conversation, silent=silent, limit=limit, offset=offset)
