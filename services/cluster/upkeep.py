"""What the scheduler does by itself: it meets new nodes, and keeps the streams' clocks right in an outage."""

import logging
import time

from reverie.services.cluster import volume
from reverie.services.cluster.catalogue import Catalogue
from reverie.services.cluster.members import ASK_SECONDS, ask_all
from reverie.services.cluster.nodes import Node
from reverie.services.cluster.placement import Placement
from reverie.services.cluster.tending import Tender
from reverie.services.settings import FleetSettings

_PERIOD_SECONDS = 1.0
_GATEWAYS_GONE_SECONDS = 5.0  # each one asks for the status every second

log = logging.getLogger("reverie")


class Upkeep:
    def __init__(
        self, settings: FleetSettings, placement: Placement, tender: Tender, catalogue: Catalogue
    ) -> None:
        self.gateway_heard_at = time.monotonic()
        self._settings = settings
        self._placement = placement
        self._fleet, self._room = tender.fleet, tender.room
        self._catalogue = catalogue
        self._known: set[Node] = set()
        self._stopped_at = 0.0

    def run(self) -> None:
        while self._settings.joined or not self._known:  # a private Ray has one node, and one gateway
            try:
                self._follow_gateways()
                self._meet_new_nodes()
            except Exception as error:  # such as a node that is lost as it is asked
                log.warning("the scheduler's upkeep will be tried again: %r", error)
            time.sleep(_PERIOD_SECONDS)

    def _meet_new_nodes(self) -> None:
        usable = {node for node in self._placement.nodes.survey() if not node.problem}
        if new := usable - self._known:
            for node in new:
                if node.has_cpus:
                    self._room.keep_spare(node)
            self._wake_timed()
            self._restart_clocks(new)
        self._known = usable

    def _wake_timed(self) -> None:
        """Only a substrate itself knows whether it has keys to time out, and no request may come to ask."""
        for listing in self._catalogue.page("", len(self._placement.names()) + 1)[0]:
            if listing.options.get("key_timeout_seconds") and not self._fleet.sleepers.get(listing.name):
                self._fleet.sleepers.set_alarm(listing.name, 0)

    def _restart_clocks(self, nodes: set[Node]) -> None:
        """So that a source which never comes back is found silent. A sleeper's clock goes on as it wakes."""
        if self._fleet.sleepers.is_cut_off:
            return
        ask_all(self._fleet.on(None), "restart_clock", ASK_SECONDS)
        for node in nodes:
            for name in self._placement.nodes.run(node, volume.live_names):
                self._fleet.sleepers.set_alarm(name, 0)

    def _follow_gateways(self) -> None:
        sleepers = self._fleet.sleepers
        if not sleepers.is_cut_off:
            if self._settings.joined and time.monotonic() - self.gateway_heard_at > _GATEWAYS_GONE_SECONDS:
                self.stop_clocks()
        elif self.gateway_heard_at > self._stopped_at:
            sleepers.is_cut_off = False
            self._restart_clocks(self._known)

    def stop_clocks(self) -> None:
        """No event can come for now, so time must not pass for any stream."""
        self._stopped_at = time.monotonic()
        self._fleet.sleepers.stop_clocks()
        ask_all(self._fleet.on(None), "stop_clock", ASK_SECONDS)
