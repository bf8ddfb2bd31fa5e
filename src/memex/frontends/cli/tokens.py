"""Commands for the tokens that the HTTP server accepts."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from memex.domain.access import Token
from memex.frontends.cli.command import Session
from memex.frontends.cli.options import Trust
from memex.frontends.cli.terminal import say, table, warn
from memex.frontends.wording import day


def create_token(
    cli: Session,
    name: Annotated[str, Argument(help="Who or what it is for.", metavar="NAME")],
    write: Annotated[bool, Option("--write", help="Let it write as well as read.")] = False,
    trust: Trust = "agent",
    all_kbs: Annotated[bool, Option("--all-kbs", help="Every knowledge base, present and future.")] = False,
    ttl: Annotated[str | None, Option(help="How long it lasts, such as 30d.", metavar="DURATION")] = None,
) -> None:
    """Make a token for this knowledge base, or for several with --kb a,b. It is shown only once."""
    if all_kbs and cli.flags.get("kb"):
        raise BadParameter("give --kb or --all-kbs, not both")
    kbs = None if all_kbs else [cli.memex.kb(kb_id.strip()).id for kb_id in cli.settings.kb.split(",")]
    token = cli.memex.tokens.create(name, kbs=kbs, write=write, trust=trust, ttl=ttl)

    def as_prose(_: Token) -> None:
        say(token.secret)
        warn(f"It can {_token_rights(token)} in {_token_kbs(token)}. Copy it now: only its hash is kept.")

    cli.show(token, as_prose)


def list_tokens(
    cli: Session, ended: Annotated[bool, Option("--all", help="Revoked and expired ones too.")] = False
) -> None:
    """List the tokens."""

    def as_prose(found: list[Token]) -> None:
        rows = [
            (
                token.name,
                _token_kbs(token),
                _token_rights(token),
                day(token.created_at),
                day(token.revoked_at or token.expires_at),
                token.id,
            )
            for token in found
        ]
        if rows:
            table(rows, ("name", "knowledge bases", "can", "created", "ends", "id"))
        else:
            say("None; make one with: memex token create NAME")

    cli.show(cli.memex.tokens.list(ended=ended), as_prose, "tokens")


def revoke_token(
    cli: Session, name: Annotated[str, Argument(help="Its name or id.", metavar="NAME")]
) -> None:
    """End a token. A running server refuses it at once."""
    cli.show(cli.memex.tokens.revoke(name), lambda token: say(f"Revoked {token.name}"))


def _token_kbs(token: Token) -> str:
    return "every knowledge base" if token.kbs is None else ", ".join(token.kbs) or "none"


def _token_rights(token: Token) -> str:
    return f"read, and write with {token.trust} trust" if token.write else "read"
