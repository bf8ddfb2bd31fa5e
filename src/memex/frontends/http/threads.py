"""Where requests run."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_AT_WORK = 2
_TURN_SECONDS = 0.25
_MOST_READS, _MOST_WRITES = 32, 8


class Threads:
    """Requests take turns, since many threads of Python would only fight over the interpreter.

    One that outlasts its turn is probably waiting for a lock or a provider, so it goes on beside the others.
    Writes are capped apart from reads, so that those which wait cannot use up the threads.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MOST_READS + _MOST_WRITES, "memex-http")
        self._turns = asyncio.Semaphore(_AT_WORK)
        self._reads, self._writes = asyncio.Semaphore(_MOST_READS), asyncio.Semaphore(_MOST_WRITES)

    async def run(self, work: Callable[[], Result], *, writes: bool) -> Result:
        async with self._writes if writes else self._reads:
            async with self._turns:
                running = asyncio.wrap_future(self._pool.submit(work))
                await asyncio.wait([running], timeout=_TURN_SECONDS)
            return await running

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
