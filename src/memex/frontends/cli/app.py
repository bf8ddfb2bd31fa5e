"""The table of commands, and the one place where errors become exit codes."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated

import typer
from typer.core import TyperGroup

from memex.api.support import redact
from memex.domain.errors import MemexError, one_line
from memex.frontends.cli import (
    browse,
    collections,
    config,
    demo,
    editors,
    graph,
    journal,
    models,
    moving,
    operate,
    recall,
    review,
    serve,
    terminal,
    upkeep,
    vault,
    wiki,
    wiki_jobs,
    write,
)
from memex.frontends.cli.command import Session, with_session

Command = Callable[..., None]
# A group is its help text, or the command that runs when no subcommand is given, with its subcommands.
Group = tuple[str | Command, dict[str, Command]]

COMMANDS: dict[str, dict[str, Command | Group]] = {
    "Write": {
        "store": write.store,
        "remember": write.remember,
        "ingest": write.ingest,
        "import": write.import_,
        "mine": journal.mine,
        "diary": (
            "Write and read the diaries of conversations.",
            {"write": journal.write_diary, "ls": journal.list_diaries, "show": journal.show_diary},
        ),
        "feedback": graph.feedback,
        "update": write.update,
        "forget": write.forget,
        "delete": write.delete,
    },
    "Recall": {
        "search": recall.search,
        "explain": recall.explain,
        "context": journal.context,
        "read": recall.read,
        "ls": recall.ls,
        "facts": (recall.facts, {"restore": recall.restore}),
        "entities": (
            graph.entities,
            {
                "merge": graph.merge,
                "unmerge": graph.unmerge,
                "alias": graph.alias,
                "review": graph.review,
                "apart": graph.apart,
                "communities": graph.communities,
            },
        ),
        "explore": graph.explore,
        "graph": graph.graph,
        "factcheck": review.factcheck,
    },
    "Upkeep": {
        "decay": upkeep.decay,
        "prune": (upkeep.prune, {"ls": upkeep.archived, "restore": upkeep.restore}),
        "consolidate": upkeep.consolidate,
        "compact": review.compact,
        "submit": review.submit,
        "lint": review.lint,
        "trust": (
            "Review what agents wrote, and change its trust.",
            {"ls": write.trust_ls, "promote": write.promote, "demote": write.demote},
        ),
        "export": moving.export,
    },
    "Collections": {
        "kb": (
            "Make, list and delete knowledge bases, and set their LLMs and keys.",
            {
                "create": collections.create_kb,
                "list": collections.list_kbs,
                "delete": collections.delete_kb,
                "restore": collections.restore_kb,
                "llm": collections.choose_llm,
                "key": collections.set_key,
            },
        ),
        "vault": (
            "Attach folders of markdown notes, explore their links, and rename notes.",
            {
                "add": vault.add,
                "ls": vault.ls,
                "remove": vault.remove,
                "explore": vault.explore,
                "rename": vault.rename,
                "lint": vault.lint,
            },
        ),
        "wiki": (
            "Wikis that an agent writes from your sources, and answers from.",
            {
                "create": wiki.create,
                "list": wiki.list_wikis,
                "config": wiki.config,
                "login": wiki.login,
                "ingest": wiki_jobs.ingest,
                "query": wiki_jobs.query,
                "lint": wiki_jobs.lint,
                "status": wiki_jobs.status,
                "logs": wiki_jobs.logs,
                "diff": wiki_jobs.diff,
                "apply": wiki_jobs.apply,
                "revert": wiki_jobs.revert,
                "chown": wiki.chown,
                "destroy": wiki.destroy,
            },
        ),
    },
    "Run": {
        "init": editors.init,
        "hook": editors.hook,
        "mcp": serve.mcp,
        "serve": serve.serve,
        "token": (
            "Make, list and revoke the tokens that memex serve accepts.",
            {"create": serve.create_token, "ls": serve.list_tokens, "revoke": serve.revoke_token},
        ),
        "ui": browse.ui,
        "tui": browse.tui,
        "demo": demo.demo,
    },
    "Operate": {
        "status": operate.status,
        "stats": operate.stats,
        "jobs": (
            operate.jobs,
            {"show": operate.show_job, "retry": operate.retry_jobs, "run": operate.run_jobs},
        ),
        "model": (
            "List, download and switch embedding models.",
            {"ls": models.list_models, "pull": models.pull_model, "use": models.use_model},
        ),
        "config": (
            config.list_settings,
            {
                "get": config.get_setting,
                "set": config.set_setting,
                "unset": config.unset_setting,
                "path": config.show_path,
                "approve": config.approve,
            },
        ),
        "doctor": editors.doctor,
        "backup": moving.backup,
        "version": operate.version,
    },
}


class _InTableOrder(TyperGroup):
    """Typer would list every plain command before any group."""

    def list_commands(self, ctx: object) -> list[str]:
        return [name for commands in COMMANDS.values() for name in commands]


def _root(
    cli: Session, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """One private memory that all of your AI agents share. Start with: memex demo"""
    if version:
        operate.version(cli)
    else:
        raise typer.BadParameter("a command is missing; see: memex --help")


def build_app(only: str | None = None) -> typer.Typer:
    """Reading every command's signature is slow, so `only` may name the one that is about to run."""
    is_known = any(only in commands for commands in COMMANDS.values())
    app = typer.Typer(
        cls=_InTableOrder,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(with_session(_root))
    for panel, commands in COMMANDS.items():
        for name, entry in commands.items():
            if is_known and name != only:
                continue
            if isinstance(entry, tuple):
                app.add_typer(_group(*entry), name=name, rich_help_panel=panel)
            else:
                app.command(name, rich_help_panel=panel)(with_session(entry))
    return app


def _group(alone: str | Command, commands: dict[str, Command]) -> typer.Typer:
    if isinstance(alone, str):
        group = typer.Typer(help=alone, no_args_is_help=True)
        group.callback()(with_session(lambda _cli: None))
    else:
        group = typer.Typer()
        group.callback(invoke_without_command=True)(with_session(alone))
    for name, command in commands.items():
        group.command(name)(with_session(command))
    return group


def run(arguments: list[str] | None = None) -> None:
    terminal.use_utf8()
    try:
        with ExitStack() as resources:
            app = build_app(only=arguments[0] if arguments else None)
            # Expanding wildcards, as Typer would on Windows, must not happen to a memory or a query.
            app(arguments, prog_name="memex", obj=Session(resources), windows_expand_args=False)
    except Exception as error:
        debugging = logging.getLogger("memex").isEnabledFor(logging.DEBUG)
        if debugging or os.environ.get("MEMEX_LOG", "").lower() == "debug":
            raise
        typer.secho(f"memex: {' '.join(terminal.safe(_message(error)).splitlines())}", err=True, fg="red")
        sys.exit(1)


def _message(error: Exception) -> str:
    if isinstance(error, MemexError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return redact(
        f"unexpected {type(error).__name__}: {one_line(error)}; set MEMEX_LOG=debug for the details"
    )
