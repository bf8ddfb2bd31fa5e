"""What every tool and resource shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from memex.api.access import Access
from memex.domain.errors import MemexError
from memex.domain.records import compact_json, to_wire
from memex.domain.settings import Settings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

READS = ToolAnnotations(
    read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
)
ADDS = READS.model_copy(update={"read_only_hint": False})
REMOVES = ADDS.model_copy(update={"destructive_hint": True})
EDITS = REMOVES.model_copy(update={"idempotent_hint": False})


@dataclass(frozen=True)
class Served:
    """What a server's tools work with: the caller's access to Memex, the settings and the project."""

    mx: Access
    settings: Settings
    # A tool gets its caller's project through `Annotated[str, Resolve(served.project)]`.
    project: Callable[..., str]

    @property
    def graph_tokens(self) -> int:
        """The token budget of tools that take none. Their lists of 50 need more room than a search."""
        return 4 * self.settings.max_tokens

    @property
    def searches(self) -> ToolAnnotations:
        """The hints of a tool that may fall back on the web."""
        return READS.model_copy(update={"open_world_hint": self.settings.web})


def translate_errors(
    kind: type[Exception],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Return a decorator that re-raises Memex's errors as `kind`.

    The SDK hides the message of any exception but its own.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def translated(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                return function(*args, **kwargs)
            except MemexError as error:
                raise kind(str(error)) from error

        return translated

    return decorate


def tool(server: MCPServer[Any], hints: ToolAnnotations) -> Callable[[Callable[..., CallToolResult]], None]:
    """Return a decorator that registers a function as a tool, with its docstring as the description."""

    def register(function: Callable[..., CallToolResult]) -> None:
        description = " ".join((function.__doc__ or "").split())
        server.add_tool(translate_errors(ToolError)(function), description=description, annotations=hints)

    return register


def reply(result: object) -> CallToolResult:
    """Return a result both as text and as structure, since some clients show a model only one of them."""
    return CallToolResult(
        content=[TextContent(type="text", text=compact_json(result))], structured_content=to_wire(result)
    )
