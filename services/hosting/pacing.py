"""When a substrate wants to dream, and how one turn gives way to requests."""

import time
from collections.abc import Callable

from reverie.services.hosting.traffic import Traffic
from reverie.substrate.storage.stored import StoredSubstrate

IDLE_GAP_SECONDS = 0.1  # with no batch for this long, a substrate may dream
TURN_SECONDS = 0.1  # then the next substrate on its node has a turn
SHARE_PERIOD_SECONDS = 1.0  # one that is never idle still gets a few ticks this often
SHARE_TICKS = 16
_STEP_ASIDE_SECONDS = 0.005  # after a request, in case another follows


class DreamPacer:
    def __init__(self, stored: StoredSubstrate, traffic: Traffic) -> None:
        self.last_dream = time.monotonic()
        self._stored = stored
        self._traffic = traffic

    @property
    def is_idle(self) -> bool:
        """Whether it would dream now, with no batch to give way to."""
        return self._stored.dreams and self._until_idle() <= 0 and not self._stored.rested

    def wait_for_wish(self, seconds: float) -> bool:
        """Whether it wants a turn within `seconds`."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._traffic.stirred.clear()
            if self._traffic.closed.is_set():
                break
            if not self._stored.dreams:
                self._traffic.closed.wait(left)
            elif self._stored.rested:
                self._traffic.stirred.wait(left)
            elif (delay := min(self._until_idle(), self._until_share())) > 0:
                self._traffic.closed.wait(delay)
            else:
                return True
        return False

    def take_turn(self, is_wanted: Callable[[], bool] = lambda: False) -> int:
        """It goes a tick at a time, so that a request waits for one at most. It stops if the substrate
        `is_wanted` for something else, and returns the ticks used.
        """
        stored, traffic = self._stored, self._traffic
        deadline, ticks = time.monotonic() + TURN_SECONDS, 0
        while time.monotonic() < deadline and self._until_idle() <= 0 and not (stored.rested or is_wanted()):
            if traffic.requests or time.monotonic() - traffic.last_request < _STEP_ASIDE_SECONDS:
                time.sleep(_STEP_ASIDE_SECONDS)
            else:
                ticks += stored.dream(1)
                time.sleep(1e-6)  # hands the core and the GIL to a request that is on its way in
        if not ticks and self._until_share() <= 0:
            ticks = stored.dream(SHARE_TICKS)
        if ticks:
            self.last_dream = time.monotonic()
            if self._until_idle() > 0:  # let the batch's answer leave before Ray's calls take the processor
                time.sleep(_STEP_ASIDE_SECONDS)
        return ticks

    def _until_idle(self) -> float:
        return self._traffic.last_batch + IDLE_GAP_SECONDS - time.monotonic()

    def _until_share(self) -> float:
        return self.last_dream + SHARE_PERIOD_SECONDS - time.monotonic()
