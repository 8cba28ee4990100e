"""Lets a feed outlive the local command, such as another follower, through which it reaches its substrate."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from reverie.clients.location import Opened
from reverie.protos.errors import Unavailable
from reverie.substrate import NamedSubstrate, Scores
from reverie.substrate.batch import Batch
from reverie.substrate.storage.errors import InUse

_PATIENCE_SECONDS = 120.0  # an owner that stops first writes a snapshot, and the next one loads it


class Guest:
    """Has the verbs of the substrate. A call that finds its owner gone opens it again, and is repeated."""

    def __init__(self, opened: Opened, reopen: Callable[[], Opened]) -> None:
        self.opened, self._reopen, self._lock = opened, reopen, threading.Lock()
        self._writer, self._offset = f"guest-{secrets.token_hex(16)}", 0

    def __getattr__(self, name: str) -> Any:
        if not callable(value := self._ask(lambda substrate: getattr(substrate, name))):
            return value
        return lambda *given, **named: self._ask(lambda substrate: getattr(substrate, name)(*given, **named))

    def observe_batch(self, batch: Batch) -> Scores:
        """It always has a writer, so that one that was committed but not answered is learned once."""
        if batch.writer is None:
            batch = replace(batch, writer=self._writer, offset=self._offset)
            self._offset += len(batch)
        scores: Scores = self._ask(lambda substrate: substrate.observe_batch(batch))
        return scores

    def _ask(self, call: Callable[[NamedSubstrate], Any]) -> Any:
        deadline = None
        while True:
            opened = self.opened
            try:
                return call(opened.substrate)
            except Unavailable:
                if time.monotonic() > (deadline := deadline or time.monotonic() + _PATIENCE_SECONDS):
                    raise
            with self._lock, suppress(InUse, Unavailable):
                if self.opened is opened:
                    self.opened = self._reopen()
