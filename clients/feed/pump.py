"""Runs readers in threads, so that a quiet one holds nothing up and reading overlaps with learning."""

from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread
from typing import Generic, TypeVar

from reverie.clients.blocks import Block

Tag = TypeVar("Tag")


class Pump(Generic[Tag]):
    def __init__(self) -> None:
        self.running = 0
        self._queue: Queue[tuple[Tag, Block | Exception | None]] = Queue(2)  # a fast reader waits here

    @property
    def has_backlog(self) -> bool:
        return self._queue.full()

    def has_block(self) -> bool:
        return not self._queue.empty()

    def start(self, tag: Tag, blocks: Iterator[Block]) -> None:
        def read() -> None:
            try:
                for block in blocks:
                    self._queue.put((tag, block))
            except Exception as error:
                self._queue.put((tag, error))
            else:
                self._queue.put((tag, None))

        self.running += 1
        Thread(target=read, daemon=True).start()  # a daemon, as nothing can interrupt a read from a pipe

    def get(self, wait_seconds: float) -> tuple[Tag, Block] | None:
        """The next events of any reader, if some come in time. Raises what a reader raised."""
        with suppress(Empty):
            tag, item = self._queue.get(timeout=wait_seconds)
            if isinstance(item, Block):
                return tag, item
            self.running -= 1
            if item:
                raise item
        return None
