"""Bearer tokens, in the control database."""

from memex.domain import times
from memex.domain.access import Token
from memex.domain.vocabulary import TRUSTS, trust_rank
from memex.storage.database import Row, Transaction


def add(tx: Transaction, token: Token, secret_hash: str) -> None:
    row = {
        "id": token.id,
        "name": token.name,
        "hash": secret_hash,
        "all_kbs": int(token.kbs is None),
        "may_write": int(token.write),
        "trust": trust_rank(token.trust),
        "created_at": times.from_datetime(token.created_at),
        "expires_at": token.expires_at and times.from_datetime(token.expires_at),
    }
    tx.insert("tokens", [row])
    tx.insert("token_kbs", [{"token_id": token.id, "kb_id": kb_id} for kb_id in token.kbs or ()])


def newest(tx: Transaction) -> list[Token]:
    return [_to_token(tx, row) for row in tx.rows("SELECT * FROM tokens ORDER BY id DESC")]


def with_hash(tx: Transaction, secret_hash: str) -> Token | None:
    row = tx.row("SELECT * FROM tokens WHERE hash = :hash", hash=secret_hash)
    return _to_token(tx, row) if row else None


def revoke(tx: Transaction, token_id: str, at: int) -> None:
    tx.update("tokens", token_id, revoked_at=at)


def release_kb(tx: Transaction, kb_id: str) -> None:
    """Withdraw all tokens' access to an id.

    A token was made for one knowledge base, not for whichever takes that id next.
    """
    tx.run("DELETE FROM token_kbs WHERE kb_id = :kb_id", kb_id=kb_id.lower())


def _to_token(tx: Transaction, row: Row) -> Token:
    named = "SELECT kb_id FROM token_kbs WHERE token_id = :id ORDER BY kb_id"
    return Token(
        id=row["id"],
        name=row["name"],
        kbs=None if row["all_kbs"] else tx.column(named, id=row["id"]),
        write=bool(row["may_write"]),
        trust=TRUSTS[row["trust"]],
        created_at=times.to_datetime(int(row["created_at"])),
        expires_at=times.to_datetime(row["expires_at"]),
        revoked_at=times.to_datetime(row["revoked_at"]),
    )
