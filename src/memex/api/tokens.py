"""`mx.tokens`: the bearer tokens that `memex serve` accepts."""

import builtins
import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from memex.api.instance import Runtime
from memex.domain import limits, times
from memex.domain.access import Grant, Token
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import new_id
from memex.domain.vocabulary import TRUSTS, choose
from memex.storage import audit, tokens

_SECRET_PREFIX = "memex_"


class Tokens:
    """The tokens of a server. Only a hash of each secret is stored.

    Any method may raise `InvalidInputError` for a bad argument, and `StorageError` if the database fails.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def create(
        self,
        name: str,
        *,
        kbs: str | Sequence[str] | None,
        write: bool = False,
        trust: str = "agent",
        ttl: str | None = None,
    ) -> Token:
        """Create the token `name`, and return it with its `secret`, which is shown only this once.

        It reaches the knowledge bases `kbs`; None means all, present and future. It can only read unless
        `write` is true, and then writes at `trust`. It expires after `ttl`, such as "30d". Raises
        `NotFoundError` for an unknown knowledge base, and `InvalidInputError` if a live token has the name.
        """
        kbs = [kbs] if isinstance(kbs, str) else kbs
        if kbs is not None and not kbs:
            raise InvalidInputError("kbs is empty; name a knowledge base, or pass None for all of them")
        now, secret = _now(), new_secret()
        token = Token(
            id=new_id(),
            name=" ".join(limits.check_text("the token's name", name, 200).split()),
            kbs=None
            if kbs is None
            else sorted({self._runtime.library.require(kb_id).lower() for kb_id in kbs}),
            write=write,
            trust=choose("trust", trust, TRUSTS),
            created_at=now,
            expires_at=None if ttl is None else times.to_datetime(times.now() + times.parse_duration(ttl)),
        )
        if token.trust != "agent" and not write:
            raise InvalidInputError(f"a token that only reads has no use for {trust} trust; add --write")
        with self._runtime.control_db().write() as tx:
            if any(other.name == token.name and other.is_live(now) for other in tokens.newest(tx)):
                raise InvalidInputError(f"a token is already called {token.name!r}; revoke it, or rename")
            tokens.add(tx, token, _hash_secret(secret))
            audit.record(tx, self._runtime.actor, "create token", f"token {token.id}")
        return replace(token, secret=secret)

    def list(self, *, ended: bool = False) -> builtins.list[Token]:
        """Return the live tokens, newest first. `ended` adds those that were revoked or have expired."""
        with self._runtime.control_db().read() as tx:
            return [token for token in tokens.newest(tx) if ended or token.is_live(_now())]

    def revoke(self, name: str) -> Token:
        """Revoke the token with this `name` or id, and return it. Raises `NotFoundError` if none is live.

        A running server refuses it from its next request on.
        """
        with self._runtime.control_db().write() as tx:
            for token in tokens.newest(tx):
                if name in (token.name, token.id) and token.is_live(now := _now()):
                    tokens.revoke(tx, token.id, times.from_datetime(now))
                    audit.record(tx, self._runtime.actor, "revoke token", f"token {token.id}")
                    return replace(token, revoked_at=now)
        raise NotFoundError(f"there is no live token {name[:80]!r}; list them with: memex token ls")


def grant_of(runtime: Runtime, secret: str) -> Grant | None:
    """Return what the token with this secret allows, or None if there is no such live token."""
    with runtime.control_db().read() as tx:
        token = tokens.with_hash(tx, _hash_secret(secret))
    if not token or not token.is_live(_now()):
        return None
    kbs = None if token.kbs is None else frozenset(token.kbs)
    return Grant(kbs=kbs, write=token.write, trust=token.trust, token_id=token.id)


def new_secret() -> str:
    return _SECRET_PREFIX + secrets.token_hex(32)


def _hash_secret(secret: str) -> str:
    """Hash a secret. It is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _now() -> datetime:
    return times.to_datetime(times.now())
