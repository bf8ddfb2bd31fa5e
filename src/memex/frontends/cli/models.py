"""Commands for embedding models."""

from typing import Annotated

from typer import Argument, Option

from memex.frontends.cli import jobs
from memex.frontends.cli.command import Session
from memex.frontends.cli.options import BaseUrl
from memex.frontends.cli.terminal import progress_bars, say, table
from memex.frontends.wording import count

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
    after = jobs.finish(cli) if wait else cli.kb.status()
    note = ""
    if after.pending_vectors:
        jobs.start_worker(cli, cli.kb.id)
        note = f"; {count(after.pending_vectors, 'passage')} to embed in the background (see: memex status)"
    cli.show(after, lambda _: say(f"Using {after.model}{note}"))
