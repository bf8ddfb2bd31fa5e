"""Commands for knowledge bases, and for the embedding models and LLMs that they use."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import click

from memex.domain import names
from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.domain.reports import KnowledgeBaseInfo, ModelConfig
from memex.frontends.cli import operations
from memex.frontends.cli.common import BaseUrl, Session, Yes
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.sync import say_what_is_left
from memex.frontends.cli.terminal import agrees, ask_for_key, can_ask, progress_bars, say, table, warn
from memex.frontends.wording import count, day

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase

_Id = Annotated[str, Argument(help="Up to 64 letters, digits, '.', '_' or '-'.", metavar="ID")]


def create_kb(
    cli: Session,
    kb_id: _Id,
    name: Annotated[str | None, Option(help="A name to show.", metavar="TEXT")] = None,
    description: Annotated[str | None, Option("--desc", help="What it is for.", metavar="TEXT")] = None,
    model: Annotated[
        str | None, Option("--embed", help="A name from 'model ls', or provider/model.", metavar="MODEL")
    ] = None,
    llm: Annotated[str | None, Option("--llm", help="Its LLM, as provider/model.", metavar="MODEL")] = None,
    embed_url: Annotated[str | None, Option(help="The embedding model's base URL.", metavar="URL")] = None,
    llm_url: Annotated[str | None, Option(help="The LLM's base URL.", metavar="URL")] = None,
) -> None:
    """Make a knowledge base."""
    created = cli.memex.create_kb(
        kb_id, name=name, description=description, model=model, llm=llm, model_url=embed_url, llm_url=llm_url
    )
    for step in offer_ollama(cli, created, embedder_too=not model and "model" not in cli.settings.origins):
        warn(step)
    cli.show(created.info(), lambda info: say(f"Created {info.id}; use it with --kb {info.id}"))


def list_kbs(cli: Session) -> None:
    """List the knowledge bases."""
    found, trash = cli.memex.list_kbs(), cli.memex.list_trash()
    cli.show(
        {"knowledge_bases": found} | ({"trash": trash} if trash else {}), lambda _: _list_kbs(found, trash)
    )


def delete_kb(cli: Session, kb_id: _Id, yes: Yes = False) -> None:
    """Erase a knowledge base and its keys for good, or one that is in the trash."""
    if kb_id.lower() not in map(str.lower, (*cli.memex.list_kb_ids(), *cli.memex.list_trash())):
        raise NotFoundError(f"there is no knowledge base {kb_id!r}; see: memex kb list")
    if not (yes or agrees(f"Erase the knowledge base {kb_id} and all that it holds?")):
        raise InvalidInputError("nothing was deleted; answer y, or pass --yes")
    syncing = None
    with suppress(MemexError):  # It may be damaged, or in the trash.
        is_live = kb_id.lower() in map(str.lower, cli.memex.list_kb_ids())
        syncing = cli.memex.kb(kb_id).status().sync if is_live else None
    cli.memex.delete_kb(kb_id)
    cli.show({"deleted": kb_id}, lambda _: say(f"Deleted {kb_id}"))
    if syncing:
        warn(f"The other devices keep all its records, and so do the files in {syncing.directory}")
        say_what_is_left(syncing)


def restore_kb(
    cli: Session,
    kb_id: _Id,
    new_id: Annotated[str | None, Option("--as", help="Another id to give it.", metavar="NEW_ID")] = None,
) -> None:
    """Bring a knowledge base back from the trash."""
    cli.show(cli.memex.restore_kb(kb_id, new_id=new_id).info(), lambda info: say(f"Restored {info.id}"))


def choose_llm(
    cli: Session,
    name: Annotated[
        str | None,
        Argument(
            help="As provider/model, or your own agent: claude-code, codex or gemini-cli.", metavar="MODEL"
        ),
    ] = None,
    url: BaseUrl = None,
    clear: Annotated[bool, Option("--clear", help="Use no LLM.")] = False,
) -> None:
    """Show, set or clear this knowledge base's LLM."""
    if name and clear:
        raise click.BadParameter("give a model or --clear, not both")
    if name or url or clear:
        cli.kb.use_llm(name, base_url=url)
        for advice in cli.kb.key_advice():
            warn(advice)
        if used := cli.kb.status().agent_llm:
            warn(
                f"From now on, {used.name} reads each conversation once it has finished, on your own login, "
                f"in up to {count(used.calls_a_day, 'call')} a day. For earlier ones, run: memex distil"
            )
    cli.show(cli.kb.info(), lambda info: say(_model_name(info.llm_config) or "No LLM"))


def set_key(
    cli: Session,
    provider: Annotated[str, Argument(help="Such as openai or anthropic.", metavar="PROVIDER")],
    url: BaseUrl = None,
    clear: Annotated[bool, Option("--clear", help="Remove the stored key.")] = False,
) -> None:
    """Store a provider's key for this knowledge base alone, from a prompt or standard input."""
    kb = cli.kb
    address = kb.set_key(provider, None if clear else ask_for_key(), base_url=url)
    cli.show(
        {"kb_id": kb.id, "base_url": address, "stored": not clear},
        lambda _: say(f"{kb.id} now has {'no' if clear else 'a'} stored key for {address}"),
    )


def _model_name(config: ModelConfig | None) -> str:
    """Return a model's name as the user would type it, or "" for none."""
    if not config:
        return ""
    if agent := names.parse_agent_name(f"{config.provider}/{config.model}"):
        return str(agent)
    return f"{config.provider}/{config.model}" + (f"@{config.base_url}" if config.base_url else "")


def _list_kbs(found: list[KnowledgeBaseInfo], trash: list[str]) -> None:
    rows = [
        (kb.id, kb.name, kb.model, _model_name(kb.llm_config), day(kb.created_at), kb.description or "")
        for kb in found
    ]
    if rows:
        table(rows, ("id", "name", "model", "llm", "created", "description"))
    else:
        say("None yet; the first write makes 'default'.")
    if trash:
        say(f"In the trash: {', '.join(trash)} (see: memex kb restore)", dim=True)


_NAME_HELP = "A name from 'model ls', a Hugging Face name, a folder, or provider/model."


def list_models(cli: Session) -> None:
    """List the models. * marks the one that this knowledge base uses."""
    in_use, found = cli.kb.info().model, cli.memex.list_models()
    rows = [
        (
            "*" if model.name == in_use else "",
            model.name,
            "yes" if model.downloaded else "no",
            model.description,
        )
        for model in found
    ]
    rows.append(("", "embeddinggemma", "", "Multilingual; through the sentence-transformers extra or Ollama"))
    if in_use not in (model.name for model in found):
        rows.append(("*", in_use, "", ""))
    cli.show(
        {"models": found, "in_use": in_use}, lambda _: table(rows, ("", "name", "downloaded", "description"))
    )


def pull_model(
    cli: Session, name: Annotated[str | None, Argument(help=_NAME_HELP, metavar="NAME")] = None
) -> None:
    """Download a model, by default this knowledge base's, and embed what was waiting for it."""
    in_use = cli.kb.info().model
    with progress_bars() as progress:
        model = cli.memex.pull_model(name or in_use, progress=progress)
        if model.name == in_use:
            cli.kb.jobs.run(progress=progress)
    cli.show(model, lambda _: say(f"{model.name} is ready"))


def use_model(
    cli: Session,
    name: Annotated[str, Argument(help=_NAME_HELP, metavar="NAME")],
    wait: Annotated[bool, Option("--wait", help="Embed here and now, with a progress bar.")] = False,
    url: BaseUrl = None,
) -> None:
    """Switch this knowledge base to a model, and embed everything again in the background."""
    with progress_bars() as progress:
        cli.kb.use_model(name, base_url=url, wait=False, progress=progress)
    after = operations.finish_jobs(cli) if wait else cli.kb.status()
    note = ""
    if after.pending_vectors:
        operations.start_worker(cli, cli.kb.id)
        note = f"; {count(after.pending_vectors, 'passage')} to embed in the background (see: memex status)"
    cli.show(after, lambda _: say(f"Using {after.model}{note}"))


def offer_ollama(cli: Session, kb: "KnowledgeBase", embedder_too: bool = False) -> list[str]:
    """Offer a running Ollama's models to a knowledge base without an LLM. Return the steps left to do.

    If nobody is there to answer, nothing is changed, and the step is the command that would do it.
    """
    from memex.api.support import ollama_offers

    if kb.info().llm_config or not (offers := ollama_offers()):
        return []
    llm, embedder = offers.llm, offers.embedder
    pull = [] if llm.pulled else [f"ollama pull {llm.model}"]
    if cli.flags.get("json") or not can_ask():
        command = " && ".join([*pull, f"memex kb llm ollama/{llm.model} --kb {kb.id}"])
        return [f"Ollama is running. To let it read what the rules miss, run: {command}"]
    steps = []
    if agrees(f"Ollama is running. Let its {llm.model} read what the rules miss?"):
        kb.use_llm(f"ollama/{llm.model}")
        steps = [f"Ollama does not have {llm.model} yet; run: {command}" for command in pull]
    if embedder_too and embedder.pulled and agrees(f"Embed with its {embedder.model}?"):
        kb.use_model(f"ollama/{embedder.model}")
    return steps
