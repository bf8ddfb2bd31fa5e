"""Finding the project that a client works in.

Some clients start their servers in the home folder, and then have to be asked.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mcp.server.mcpserver import Context, ListRoots, Resolve
from mcp.types import ListRootsResult

from memex.api.support import project_folder, repository_folder


def no_project() -> str:
    """Resolve to no project, for a client over HTTP, whose directories may be another machine's."""
    return ""


def client_project() -> Callable[..., str]:
    """Return a resolver that gives each call its project: the client's first root, or where it started us."""
    named = os.environ.get("CLAUDE_PROJECT_DIR")
    started_in = Path(named or Path.cwd())

    def ask_for_roots(context: Context) -> ListRoots | None:
        can_ask = context.client_capabilities and context.client_capabilities.roots is not None
        return ListRoots() if can_ask and not named and not repository_folder(started_in) else None

    def project(answer: Annotated[ListRootsResult | None, Resolve(ask_for_roots)]) -> str:
        roots = [urlsplit(str(root.uri)) for root in answer.roots] if answer else []
        directories = [Path(url2pathname(root.path)) for root in roots if root.scheme == "file"]
        return project_folder(directories[0] if directories and started_in not in directories else started_in)

    return project
