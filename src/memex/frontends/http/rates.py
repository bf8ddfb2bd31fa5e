"""A limit on requests a minute, for each caller."""

import time
from collections.abc import Callable

_MINUTE = 60.0
MAX_CALLERS = 10_000


class Rates:
    """A token bucket for each caller: it may spend a minute's allowance at once, and earns it back evenly."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # When each caller will have its whole allowance again, the longest idle first.
        self._full_at: dict[str, float] = {}

    def seconds_to_wait(self, caller: str, per_minute: int) -> float:
        """Return how long the caller must wait, or count the request and return 0 if it may go ahead."""
        if not per_minute:
            return 0
        now = self._clock()
        owed = max(self._full_at.get(caller, now) - now, 0) + _MINUTE / per_minute
        if (wait := round(owed - _MINUTE, 6)) > 0:
            return wait
        self._full_at.pop(caller, None)
        self._full_at[caller] = now + owed
        if len(self._full_at) > MAX_CALLERS:
            del self._full_at[next(iter(self._full_at))]
        return 0
