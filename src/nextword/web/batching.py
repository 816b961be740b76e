"""Runs models off the event loop. Requests that wait for the same thing go through the model together."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from nextword.errors import NextwordError, without_notices
from nextword.threads import abandoned, stop_if_abandoned

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = Callable[[list[Any]], Sequence[Any]]

_BATCH_ITEMS = 512
_GATHERING_SECONDS = 0.012
_SLICE_SECONDS = 0.01  # That a stream runs for, before others get a turn.


class _Ticket(NamedTuple):
    function: Function
    items: list[Any]
    answer: asyncio.Future[Any]


class Batcher:
    """A lone request starts at once. A crowd is given a moment to gather again, as one batch costs far less."""

    def __init__(self, workers: int) -> None:
        self._pool = ThreadPoolExecutor(workers)
        self._workers = workers
        self._waiting: dict[Hashable, list[_Ticket]] = {}  # Oldest first.
        self._running: list[tuple[Hashable, list[_Ticket]]] = []
        self._crowds: dict[Hashable, int] = {}  # For a moment after a batch: how many tickets the next waits for.

    async def map(
        self, key: Hashable, function: Callable[[list[Item]], Sequence[Result]], items: list[Item]
    ) -> list[Result]:
        """`function` gives a result for each item. Calls with equal keys have functions that do the same."""
        ticket = _Ticket(function, items, asyncio.get_running_loop().create_future())
        self._waiting.setdefault(key, []).append(ticket)
        self._start()
        return list(await ticket.answer)

    async def call(self, function: Callable[[], Result]) -> Result:
        return (await self.map(object(), lambda _: [function()], [None]))[0]

    async def stream(self, items: Iterator[Item]) -> AsyncIterator[list[Item]]:
        """Draws a few items at a time, and only as they are asked for."""

        def draw() -> list[Item]:
            drawn, until = [], time.monotonic() + _SLICE_SECONDS
            for item in items:
                drawn.append(item)
                if time.monotonic() > until:
                    break
            return drawn

        while drawn := await self.call(draw):
            yield drawn

    def _start(self) -> None:
        for key in list(self._waiting):
            if len(self._running) == self._workers:
                return
            if len(self._waiting[key]) < self._crowds.get(key, 1):
                continue
            tickets = [each for each in self._waiting.pop(key) if not each.answer.done()]
            sizes = itertools.accumulate(len(each.items) for each in tickets)
            count = max(1, sum(size <= _BATCH_ITEMS for size in sizes))
            if tickets[count:]:
                self._waiting[key] = tickets[count:]
            if tickets:
                self._running.append(batch := (key, tickets[:count]))
                self._pool.submit(self._work, batch)

    def _work(self, batch: tuple[Hashable, list[_Ticket]]) -> None:
        tickets = batch[1]
        with without_notices():  # Notices, such as those of unknown words, quote a user's text.
            outcomes = _outcomes(tickets)
        tickets[0].answer.get_loop().call_soon_threadsafe(self._finish, batch, outcomes)

    def _finish(self, batch: tuple[Hashable, list[_Ticket]], outcomes: list[Any]) -> None:
        key, tickets = batch
        crowd = len(self._waiting.get(key, ())) + sum(len(each) for other, each in self._running if other == key)
        self._running.remove(batch)
        if crowd > self._workers:
            self._crowds[key] = crowd
            asyncio.get_running_loop().call_later(_GATHERING_SECONDS, self._stop_waiting, key)
        self._start()
        for ticket, outcome in zip(tickets, outcomes):
            if ticket.answer.done():
                continue
            if isinstance(outcome, Exception):
                ticket.answer.set_exception(outcome)
            else:
                ticket.answer.set_result(outcome)

    def _stop_waiting(self, key: Hashable) -> None:
        self._crowds.pop(key, None)
        self._start()


def _outcomes(tickets: list[_Ticket]) -> list[Any]:
    """Each ticket's results, or its error. One request's mistake does not fail the others."""
    abandoned.set(lambda: all(each.answer.done() for each in tickets))
    try:
        stop_if_abandoned()
        results = iter(tickets[0].function([item for each in tickets for item in each.items]))
    except Exception as error:
        if tickets[1:] and isinstance(error, NextwordError):
            return [_outcomes([each])[0] for each in tickets]
        return [error] * len(tickets)
    return [list(itertools.islice(results, len(each.items))) for each in tickets]
