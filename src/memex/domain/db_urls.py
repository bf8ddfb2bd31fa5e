"""The `db` setting as a PostgreSQL URL. One may hold a password, so no message here quotes it."""

import re

from memex.domain.errors import InvalidInputError

FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"

_SCHEMES = ("postgresql://", "postgres://")
_SECRET_PARAMETERS = ("password", "secret", "_key")


def is_url(db: str) -> bool:
    """True if the `db` setting is meant as a URL.

    That includes a mistyped one and libpq's `host=...` form, which must not become the name of a folder.
    """
    return "://" in db or db.startswith(("postgresql:", "postgres:", "host=", "dbname=")) or "password=" in db


def without_password(url: str) -> str:
    """Check a database URL, and return it without its password and secret parameters.

    The check is needed because libpq would take part of an unescaped password for the host, and quote it.
    """
    if not url.startswith(_SCHEMES):
        raise InvalidInputError(f"the database must be a folder or a PostgreSQL URL, written {FORM}")
    scheme, _, rest = url.partition("://")
    login, at, location = rest.rpartition("@")
    address, _, query = location.partition("?")
    pairs = query.split("&") if query else []
    if re.search("[@/?]", login) or not all("=" in pair for pair in pairs):
        raise InvalidInputError(
            "the database URL is ambiguous; in a name or password, write @ as %40, / as %2F, ? as %3F"
            " and & as %26"
        )
    hosts = address.partition("/")[0].split(",")
    if not all(re.fullmatch(r"(?:\[[^\]]*\]|[^:]*)(?::\d*)?", host) for host in hosts):
        raise InvalidInputError(f"the database URL's port is not a number; write it as {FORM}")
    safe_query = "&".join(
        pair for pair in pairs if not pair.partition("=")[0].lower().endswith(_SECRET_PARAMETERS)
    )
    bare = f"{scheme}://{login.partition(':')[0]}{at}{address}"
    return f"{bare}?{safe_query}" if safe_query else bare


def has_password(db: str) -> bool:
    return shown(db) != db


def shown(db: str) -> str:
    """Return the `db` setting without any password, fit to print even if it is malformed."""
    try:
        return without_password(db) if is_url(db) else db
    except InvalidInputError:
        return "(not a valid URL)"
