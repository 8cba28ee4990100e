"""Runs a reader in a thread, so that a quiet one holds nothing up and reading overlaps with learning."""

from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread

from reverie.clients.blocks import Block


class Pump:
    def __init__(self, blocks: Iterator[Block]) -> None:
        self.running = True
        self.has_events = False  # some may be waiting
        self._queue: Queue[Block | Exception | None] = Queue(2)  # a fast reader waits here
        # A daemon, as nothing can interrupt a read from a pipe.
        Thread(target=self._read, args=[blocks], daemon=True).start()

    def _read(self, blocks: Iterator[Block]) -> None:
        try:
            for block in blocks:
                self.has_events |= bool(len(block.events))
                self._queue.put(block)
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(None)

    def get(self, wait_seconds: float) -> Block | None:
        """The next block, if one comes in time. Raises what the reader raised."""
        with suppress(Empty):
            item = self._queue.get(timeout=wait_seconds)
            self.has_events &= not self._queue.empty()
            if isinstance(item, Block):
                return item
            self.running = False
            if item:
                raise item
        return None
