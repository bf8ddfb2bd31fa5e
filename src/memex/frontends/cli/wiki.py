"""Commands that make and set up wikis, here or through the shared daemon."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from memex.api.support import decode
from memex.domain.errors import InvalidInputError
from memex.domain.wikis import WikiInfo
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import agrees, ask_for_key, say, table, warn
from memex.frontends.wording import count

if TYPE_CHECKING:
    from memex.api.wiki import Wiki
    from memex.api.wikis import Wikis
    from memex.frontends.cli.daemon import Daemon, DaemonWiki

Id = Annotated[str, Argument(help="The wiki's id.", metavar="ID")]

_NEEDS_AN_AGENT = "Give it an agent: memex wiki config {} --model PROVIDER/MODEL, or --runner claude"


def open_wiki(cli: Session, wiki_id: str) -> "Wiki | DaemonWiki":
    """Return a wiki: the shared daemon's if a socket is set, or else a local one."""
    if cli.settings.socket:
        from memex.frontends.cli.daemon import DaemonWiki

        return DaemonWiki(_daemon(cli), wiki_id)
    return cli.memex.wikis.get(wiki_id)


def create(
    cli: Session,
    wiki_id: Annotated[str, Argument(help="Up to 64 letters, digits, '.', '_' or '-'.", metavar="ID")],
    name: Annotated[str | None, Option(help="A name to show.", metavar="TEXT")] = None,
) -> None:
    """Make a wiki. It is also a knowledge base of that id."""

    def as_prose(info: WikiInfo) -> None:
        kept = f", with the {count(info.pages, 'page')} that were there" if info.pages else ""
        say(f"Created {info.id} in {info.path}{kept}")
        say(_NEEDS_AN_AGENT.format(info.id), dim=True)

    cli.show(_wikis(cli).create(wiki_id, name=name).info(), as_prose)


def list_wikis(cli: Session) -> None:
    """List the wikis."""

    def as_prose(found: list[WikiInfo]) -> None:
        rows = [
            (wiki.id, wiki.name, wiki.pages, wiki.sources, len(wiki.pending), _runner_name(wiki))
            for wiki in found
        ]
        if rows:
            table(rows, ("id", "name", "pages", "sources", "pending", "runner"))
        else:
            say("None yet; make one with: memex wiki create ID")

    cli.show(_wikis(cli).list(), as_prose, "wikis")


def config(
    cli: Session,
    wiki_id: Id,
    runner: Annotated[str | None, Option(help="builtin, or claude for Claude Code.", metavar="NAME")] = None,
    model: Annotated[
        str | None,
        Option(help="provider/model for builtin; a name such as sonnet for claude.", metavar="NAME"),
    ] = None,
    allowed_tools: Annotated[
        str | None,
        Option(
            help="For claude: any of NotebookEdit, WebFetch and WebSearch, joined by commas.", metavar="TOOLS"
        ),
    ] = None,
    edit: Annotated[bool, Option("--edit", help="Edit the agent's instructions in your editor.")] = False,
) -> None:
    """Show or change how a wiki is set up. An empty value clears the model or the tools."""
    wiki = open_wiki(cli, wiki_id)
    info, tools = wiki.info(), None if allowed_tools is None else allowed_tools.replace(",", " ").split()
    if edit or (runner, model, tools) != (None, None, None):
        instructions = _edit_text(info.instructions) if edit else None
        info = wiki.configure(runner=runner, model=model, allowed_tools=tools, instructions=instructions)
    cli.show(info, say_wiki)


def login(cli: Session, wiki_id: Id) -> None:
    """Store the runner's key for this wiki alone, from a prompt or standard input.

    For Claude Code that is an API key, or the token that `claude setup-token` prints.
    """
    wiki = open_wiki(cli, wiki_id)
    wiki.login(ask_for_key())
    cli.show({"wiki": wiki.id, "stored": True}, lambda _: say(f"{wiki.id} now has its own credentials"))


def chown(
    cli: Session, wiki_id: Id, uid: Annotated[int, Argument(help="The new owner.", metavar="UID", min=0)]
) -> None:
    """Give a wiki to another user of the shared daemon. Its credentials are erased."""
    _wikis(cli).chown(wiki_id, uid)
    cli.show({"wiki": wiki_id, "owner": uid}, lambda _: say(f"{wiki_id} now belongs to uid {uid}"))


def destroy(
    cli: Session,
    wiki_id: Id,
    keep_data: Annotated[
        bool, Option("--keep-data", help="Leave its pages and sources on the disk.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Erase a wiki for good, with its knowledge base and credentials."""
    info = open_wiki(cli, wiki_id).info()
    held = f"its {count(info.pages, 'page')} and {count(info.sources, 'source')}"
    if not (yes or agrees(f"Erase the wiki {info.id}, {'but keep' if keep_data else 'with'} {held}?")):
        raise InvalidInputError("nothing was destroyed; answer y, or pass --yes")
    _wikis(cli).destroy(info.id, keep_data=keep_data)
    kept = f"; its files stay in {info.path}" if keep_data else ""
    cli.show(
        {"destroyed": info.id} | ({"kept": info.path} if keep_data else {}),
        lambda _: say(f"Destroyed {info.id}{kept}"),
    )


def say_wiki(info: WikiInfo) -> None:
    table(
        [
            ("Wiki", info.id if info.name == info.id else f"{info.id} ({info.name})"),
            ("Folder", info.path),
            () if info.owner is None else ("Owner", f"uid {info.owner}"),
            ("Runner", _runner_name(info)),
            ("Allowed tools", ", ".join(info.allowed_tools)) if info.allowed_tools else (),
            ("Holds", f"{count(info.pages, 'page')} from {count(info.sources, 'source')}"),
            *(("" if number else "Pending", path) for number, path in enumerate(info.pending)),
        ]
    )
    if not info.runner:
        warn(_NEEDS_AN_AGENT.format(info.id))


def _wikis(cli: Session) -> "Wikis | Daemon":
    return _daemon(cli) if cli.settings.socket else cli.memex.wikis


def _daemon(cli: Session) -> "Daemon":
    from memex.frontends.cli.daemon import Daemon

    return cli.resources.enter_context(closing(Daemon(cli.settings.socket)))


def _runner_name(info: WikiInfo) -> str:
    return f"{info.runner} ({info.model})" if info.model else info.runner or "none"


def _edit_text(text: str) -> str | None:
    """Let the user edit the text, and return it, or None if it is unchanged.

    A copy is edited, since the file itself may be the daemon's.
    """
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "instructions.md")).write_text(text, "utf-8")
        if code := subprocess.run([*_editor_command(editor), file]).returncode:
            raise InvalidInputError(f"the editor exited with status {code}, so nothing was changed")
        edited = decode(file.read_bytes(), "the instructions")
    return None if edited == text else edited


def _editor_command(editor: str) -> list[str]:
    """Split an editor setting into the full path of its program and its arguments.

    On Windows a backslash is part of a path, and `code` stands for `code.cmd`.
    """
    name, *arguments = shlex.split(editor.replace("\\", "/") if os.name == "nt" else editor) or [editor]
    if not (program := shutil.which(name)):
        raise InvalidInputError(f"there is no editor {name!r}; name yours in the variable EDITOR")
    return [program, *arguments]
