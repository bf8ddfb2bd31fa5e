"""The thread pool on which handlers run."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

MAX_ACTIVE = 2
TIME_SLICE_SECONDS = 0.25
MAX_READS, MAX_WRITES = 32, 8


class Threads:
    """Runs a few handlers at a time, since more Python threads would only fight over the interpreter.

    A handler that outlasts its time slice is probably waiting for a lock or a provider, so it keeps running
    but frees its slot. Writes are capped apart from reads, so that waiting writes cannot use up the threads.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(MAX_READS + MAX_WRITES, "memex-http")
        self._slots = asyncio.Semaphore(MAX_ACTIVE)
        self._reads, self._writes = asyncio.Semaphore(MAX_READS), asyncio.Semaphore(MAX_WRITES)

    async def run(self, work: Callable[[], Result], *, writes: bool) -> Result:
        async with self._writes if writes else self._reads:
            async with self._slots:
                running = asyncio.wrap_future(self._pool.submit(work))
                await asyncio.wait([running], timeout=TIME_SLICE_SECONDS)
            return await running

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
