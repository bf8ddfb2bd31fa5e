"""The table of commands."""

from typing import NamedTuple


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
        "feedback": "feedback.feedback",
        "update": "write.update",
        "pin": "reminders.pin",
        "mute": "reminders.mute",
        "forget": "write.forget",
        "delete": "write.delete",
    },
    "Recall": {
        "search": "recall.search",
        "explain": "recall.explain",
        "context": "journal.context",
        "conversations": "reminders.conversations",
        "recalls": "reminders.recalls",
        "read": "recall.read",
        "ls": "recall.ls",
        "facts": Group({"restore": "recall.restore"}, default="recall.facts"),
        "entities": Group(
            {
                "merge": "entities.merge",
                "unmerge": "entities.unmerge",
                "alias": "entities.alias",
                "review": "entities.review",
                "apart": "entities.apart",
                "communities": "entities.communities",
            },
            default="entities.entities",
        ),
        "explore": "graph.explore",
        "graph": "graph.graph",
        "factcheck": "review.factcheck",
    },
    "Upkeep": {
        "decay": "upkeep.decay",
        "prune": Group({"ls": "upkeep.archived", "restore": "upkeep.restore"}, default="upkeep.prune"),
        "consolidate": "upkeep.consolidate",
        "changes": Group(
            {"confirm": "review.confirm_change", "deny": "review.deny_change"}, default="review.list_changes"
        ),
        "compact": "review.compact",
        "submit": "review.submit",
        "lint": "review.lint",
        "trust": Group(
            {"ls": "trust.ls", "promote": "trust.promote", "demote": "trust.demote"},
            help="Review what agents wrote, and change its trust.",
        ),
        "export": "moving.export",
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
        "folder": Group({"move": "folders.move"}, default="folders.show"),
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
                "ingest": "wiki_jobs.ingest",
                "query": "wiki_jobs.query",
                "lint": "wiki_jobs.lint",
                "status": "wiki_jobs.status",
                "logs": "wiki_jobs.logs",
                "diff": "wiki_jobs.diff",
                "apply": "wiki_jobs.apply",
                "revert": "wiki_jobs.revert",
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
            {"create": "tokens.create_token", "ls": "tokens.list_tokens", "revoke": "tokens.revoke_token"},
            help="Make, list and revoke the tokens that memex serve accepts.",
        ),
        "ui": "browse.ui",
        "tui": "browse.tui",
        "demo": "demo.demo",
    },
    "Operate": {
        "status": "operate.status",
        "stats": "operate.stats",
        "jobs": Group(
            {"show": "jobs.show_job", "retry": "jobs.retry_jobs", "run": "jobs.run_jobs"},
            default="jobs.jobs",
        ),
        "model": Group(
            {"ls": "models.list_models", "pull": "models.pull_model", "use": "models.use_model"},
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
        "doctor": "doctor.doctor",
        "backup": "moving.backup",
        "version": "operate.version",
    },
}
