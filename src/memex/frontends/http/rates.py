"""A limit on requests a minute, for each caller."""

import time
from collections.abc import Callable

_MINUTE = 60.0
_MOST_CALLERS = 10_000


class Rates:
    """A caller may spend a minute's allowance at once, and earns it back evenly."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # When each caller will have its whole allowance again, the longest idle first.
        self._repaid_at: dict[str, float] = {}

    def seconds_to_wait(self, caller: str, a_minute: int) -> float:
        """0 if the request may go ahead, and it then counts."""
        if not a_minute:
            return 0
        now = self._clock()
        owed = max(self._repaid_at.get(caller, now) - now, 0) + _MINUTE / a_minute
        if (wait := round(owed - _MINUTE, 6)) > 0:
            return wait
        self._repaid_at.pop(caller, None)
        self._repaid_at[caller] = now + owed
        if len(self._repaid_at) > _MOST_CALLERS:
            del self._repaid_at[next(iter(self._repaid_at))]
        return 0
