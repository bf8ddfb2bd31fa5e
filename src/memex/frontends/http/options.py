"""The options of `memex serve`."""

from dataclasses import dataclass
from pathlib import Path

from memex.frontends.http.guards import is_loopback

DEFAULT_REQUESTS_PER_MINUTE = 6000


@dataclass(frozen=True, kw_only=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 8080
    tool_sets: tuple[str, ...] = ("core",)
    require_token: bool = False
    no_auth: bool = False
    allowed_hosts: tuple[str, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    rate_limit: int | None = None
    socket: Path | None = None

    @property
    def is_exposed(self) -> bool:
        return not is_loopback(self.host)

    @property
    def needs_token(self) -> bool:
        return self.serves_others or not self.no_auth

    @property
    def serves_others(self) -> bool:
        """True if other machines may call. A further name on loopback means a proxy or a tunnel."""
        return self.require_token or self.is_exposed or bool(self.allowed_hosts)

    def requests_per_minute(self, is_known: bool) -> int:
        """Return the rate limit, where 0 is none. By default only callers with a token or uid have one."""
        if self.rate_limit is not None:
            return self.rate_limit
        return DEFAULT_REQUESTS_PER_MINUTE if is_known else 0
