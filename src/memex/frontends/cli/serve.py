"""Commands that run a server."""

import os
from typing import Annotated

from typer import Option

from memex.api.support import start_log_file
from memex.frontends.cli.command import Session


def mcp(
    cli: Session, tools: Annotated[str, Option(help="Tool sets, joined by commas.", metavar="SETS")] = "core"
) -> None:
    """Serve this memory to an agent over MCP, on standard input and output."""
    from memex.frontends.mcp.server import serve_stdio

    # After a scan of the vectors, idle BLAS threads would spin on every core while the editor needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    chosen = cli.settings
    start_log_file()
    serve_stdio(chosen, tools.split(","))
