"""MemPalace through the functions behind its MCP tools, on its default store, Chroma."""

import os
import shutil
from pathlib import Path
from typing import Any

from protocol import Job, Turn, serve

_CHROMA_MODEL = ".cache/chroma/onnx_models/all-MiniLM-L6-v2/onnx"


class MemPalace:
    def __init__(self, job: Job) -> None:
        _use_local_model(job)
        os.environ["MEMPALACE_PALACE_PATH"] = job["data"]
        from mempalace import mcp_server

        self._tools = mcp_server

    def add(self, turn: Turn) -> str:
        # The tool takes no time: a drawer is dated when it is filed.
        added = self._tools.tool_add_drawer(wing="benchmark", room="conversation", content=turn["text"])
        return _checked(added)["drawer_id"]

    def search(self, query: str, limit: int) -> list[str]:
        found = self._tools.tool_search(query, limit=limit)
        return [hit["drawer_id"] for hit in _checked(found)["results"]]


def _use_local_model(job: Job) -> None:
    """Chroma downloads its own copy unless it finds one in the home folder."""
    if not (folder := Path.home() / _CHROMA_MODEL).exists():
        shutil.copytree(job["minilm"], folder)


def _checked(reply: dict[str, Any]) -> dict[str, Any]:
    """A failure, or a fallback to keywords alone, must not pass for a poor result."""
    if "error" in reply or reply.get("vector_disabled"):
        raise RuntimeError(reply)
    return reply


if __name__ == "__main__":
    serve(MemPalace)
