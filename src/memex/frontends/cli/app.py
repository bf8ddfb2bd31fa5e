"""The table of commands, building Click's commands from it, and turning errors into exit codes."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated, Any, NamedTuple

import click

from memex.api.support import redact
from memex.domain.errors import MemexError, one_line
from memex.frontends.cli import terminal
from memex.frontends.cli.common import Session, with_session
from memex.frontends.cli.parser import Command, CommandGroup, Option


class Group(NamedTuple):
    """A command with subcommands. It has either a `help` text, or a `default` to run without one."""

    commands: dict[str, str]
    help: str | None = None
    default: str | None = None


# Commands by the heading that lists them. Each names a `module.function` here, imported only when needed.
COMMANDS: dict[str, dict[str, str | Group]] = {
    "Write": {
        "store": "write.store",
        "remember": "write.remember",
        "ingest": "files.ingest",
        "import": "files.import_",
        "mine": "journal.mine",
        "distil": "journal.distil",
        "diary": Group(
            {"write": "journal.write_diary", "ls": "journal.list_diaries", "show": "journal.show_diary"},
            help="Write and read the diaries of conversations.",
        ),
        "feedback": "write.feedback",
        "update": "write.update",
        "pin": "journal.pin",
        "mute": "journal.mute",
        "share": "sharing.share",
        "approve": "sharing.approve",
        "correct": "write.correct",
        "move": "write.move",
        "forget": "write.forget",
        "restore": "recall.restore",
        "delete": "write.delete",
    },
    "Recall": {
        "search": "recall.search",
        "explain": "recall.explain",
        "context": "journal.context",
        "conversations": "journal.conversations",
        "recalls": "journal.recalls",
        "read": "recall.read",
        "ls": "recall.ls",
        "facts": Group({"restore": "recall.restore"}, default="recall.facts"),
        "entities": Group(
            {
                "merge": "graph.merge",
                "unmerge": "graph.unmerge",
                "alias": "graph.alias",
                "review": "graph.review_entities",
                "apart": "graph.apart",
                "communities": "graph.communities",
            },
            default="graph.entities",
        ),
        "explore": "graph.explore",
        "graph": "graph.graph",
        "factcheck": "curation.factcheck",
    },
    "Upkeep": {
        "decay": "curation.decay",
        "prune": Group({"ls": "curation.archived", "restore": "curation.restore"}, default="curation.prune"),
        "consolidate": "curation.consolidate",
        "changes": Group(
            {"confirm": "curation.confirm_change", "deny": "curation.deny_change"},
            default="curation.list_changes",
        ),
        "inbox": Group({"keep": "curation.keep", "reopen": "curation.reopen"}, default="curation.inbox"),
        "compact": "curation.compact",
        "submit": "curation.submit",
        "lint": "curation.lint",
        "trust": Group(
            {"ls": "curation.list_by_trust", "promote": "curation.promote", "demote": "curation.demote"},
            help="Review what agents wrote, and change its trust.",
        ),
        "export": "files.export",
        "sync": "sync.sync",
    },
    "Collections": {
        "kb": Group(
            {
                "create": "knowledge_bases.create_kb",
                "list": "knowledge_bases.list_kbs",
                "delete": "knowledge_bases.delete_kb",
                "restore": "knowledge_bases.restore_kb",
                "llm": "knowledge_bases.choose_llm",
                "key": "knowledge_bases.set_key",
            },
            help="Make, list and delete knowledge bases, and set their LLMs and keys.",
        ),
        "folder": Group({"move": "write.move_folder"}, default="write.show_folder"),
        "vault": Group(
            {
                "add": "vault.add",
                "ls": "vault.ls",
                "remove": "vault.remove",
                "explore": "vault.explore",
                "rename": "vault.rename",
                "lint": "vault.lint",
            },
            help="Attach folders of markdown notes, explore their links, and rename notes.",
        ),
        "wiki": Group(
            {
                "create": "wiki.create",
                "list": "wiki.list_wikis",
                "config": "wiki.config",
                "login": "wiki.login",
                "ingest": "wiki.ingest",
                "query": "wiki.query",
                "lint": "wiki.lint",
                "status": "wiki.status",
                "logs": "wiki.logs",
                "diff": "wiki.diff",
                "apply": "wiki.apply",
                "revert": "wiki.revert",
                "chown": "wiki.chown",
                "destroy": "wiki.destroy",
            },
            help="Wikis that an agent writes from your sources, and answers from.",
        ),
    },
    "Run": {
        "init": "editors.init",
        "hook": "editors.hook",
        "mcp": "serve.mcp",
        "serve": "serve.serve",
        "token": Group(
            {"create": "serve.create_token", "ls": "serve.list_tokens", "revoke": "serve.revoke_token"},
            help="Make, list and revoke the tokens that memex serve accepts.",
        ),
        "ui": "serve.ui",
        "tui": "serve.tui",
        "demo": "demo.demo",
    },
    "Operate": {
        "status": "operations.status",
        "stats": "operations.stats",
        "jobs": Group(
            {"show": "operations.show_job", "retry": "operations.retry_jobs", "run": "operations.run_jobs"},
            default="operations.jobs",
        ),
        "model": Group(
            {
                "ls": "knowledge_bases.list_models",
                "pull": "knowledge_bases.pull_model",
                "use": "knowledge_bases.use_model",
            },
            help="List, download and switch embedding models.",
        ),
        "config": Group(
            {
                "get": "config.get_setting",
                "set": "config.set_setting",
                "unset": "config.unset_setting",
                "path": "config.show_path",
                "approve": "config.approve",
            },
            default="config.list_settings",
        ),
        "doctor": "editors.doctor",
        "backup": "files.backup",
        "version": "operations.version",
    },
}


class _RootGroup(CommandGroup):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)  # As shells report it. Click would exit with 1, like an error.


def _root(
    cli: Session,
    version: Annotated[bool, Option(help="Show the version.")] = False,
    install_completion: Annotated[bool, Option(help="Install completion for the current shell.")] = False,
    show_completion: Annotated[bool, Option(help="Print the script that does it.")] = False,
) -> None:
    """One private memory that all of your AI agents share.

    Take a tour with `memex demo`, and connect your editors with `memex init`. After any command, -h shows
    its help.
    """
    if version:
        _load_command("operations.version")(cli)
    elif install_completion or show_completion:
        _load_command("completion.install_script" if install_completion else "completion.show_script")()
    else:
        raise click.BadParameter("give a command too")


def build_app(only: str | None = None) -> click.Group:
    """Build the root command. Importing every command is slow, so `only` may name the one about to run."""
    is_known = any(only in commands for commands in COMMANDS.values())
    root = _RootGroup(
        invoke_without_command=True,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        **with_session(_root),
    )
    for heading, commands in COMMANDS.items():
        for name, entry in commands.items():
            if name == only or not is_known:
                command = _build_command(name, entry)
                command.heading = heading
                root.add_command(command)
    return root


def _build_command(name: str, entry: str | Group) -> Command | CommandGroup:
    if isinstance(entry, str):
        return Command(name, **with_session(_load_command(entry)))
    commands = [_build_command(*named) for named in entry.commands.items()]
    if entry.default:
        details: dict[str, Any] = with_session(_load_command(entry.default)) | {
            "invoke_without_command": True
        }
    else:
        details = with_session(lambda _cli: None) | {"help": entry.help}
    return CommandGroup(name, commands, **details)


def _load_command(name: str) -> Callable[..., None]:
    """Import and return the function that `module.function` names."""
    module, function = name.split(".")
    command: Callable[..., None] = getattr(import_module(f"{__package__}.{module}"), function)
    return command


def run(arguments: list[str] | None = None) -> None:
    """Run one command. An error is printed as one line and exits with status 1, unless debugging."""
    terminal.use_utf8()
    try:
        with ExitStack() as resources:
            if asked := os.environ.get("_MEMEX_COMPLETE"):
                _complete(asked.removeprefix("complete_"), Session(resources))
            app = build_app(only=_command_name(arguments or []))
            # On Windows, Click would expand wildcards in a memory or a query.
            app(arguments, prog_name="memex", obj=Session(resources), windows_expand_args=False)
    except Exception as error:
        debugging = logging.getLogger("memex").isEnabledFor(logging.DEBUG)
        if debugging or os.environ.get("MEMEX_LOG", "").lower() == "debug":
            raise
        click.secho(
            f"memex: {' '.join(terminal.safe(_error_message(error)).splitlines())}", err=True, fg="red"
        )
        sys.exit(1)


def _complete(shell: str, session: Session) -> None:
    """Answer a shell that asks for completions, and exit."""
    from memex.frontends.cli import completion

    words, _ = completion.typed_words(shell)
    click.echo(completion.answer(shell, build_app(only=_command_name(words)), session))
    sys.exit(0)


def _command_name(arguments: list[str]) -> str | None:
    """Return the first word after the common flags."""
    words = iter(arguments)
    for word in words:
        if word in ("--db", "--kb", "--vault"):
            next(words, None)
        elif word != "--json":
            return word
    return None


def _error_message(error: Exception) -> str:
    if isinstance(error, MemexError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return redact(
        f"unexpected {type(error).__name__}: {one_line(error)}; set MEMEX_LOG=debug for the details"
    )
