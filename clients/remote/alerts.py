"""A served substrate's alerts and incidents."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from reverie.clients.remote.handle import SubstrateHandle
from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import decode, encode
from reverie.protos.errors import Unavailable
from reverie.substrate import Alert
from reverie.substrate.arguments import check_lines, check_span
from reverie.substrate.results import Changes, Cursor, Incident, Line, Service, Update

_REWATCH_SECONDS = 0.25  # between attempts, while the server is away


class AlertVerbs(SubstrateHandle):
    async def alerts(self, after: int = 0) -> list[Alert]:
        """The stored alerts whose id is above `after`."""
        parts = await self._collect("ListAlerts", after=after)
        return [decode(alert, Alert) for part in parts for alert in part.alerts]

    async def watch(self, after: int = 0) -> AsyncGenerator[Alert, None]:
        """As `alerts`, then each new one. It never ends, and outwaits any restart of the server."""
        fields = {"after": after}
        async with aclosing(self._watch(fields)) as responses:
            async for response in responses:
                fields.update(after=response.alert.id, life=response.life)
                yield decode(response.alert, Alert)

    async def watch_changes(self, after: Cursor | None = None) -> AsyncGenerator[Changes, None]:
        """As `changes`, and again whenever an alert or an incident opens, grows or ends."""
        self._connection.need_contract(self._contract)
        fields = {"changes_after": encode(after or Cursor())}
        async with aclosing(self._watch(fields)) as responses:
            async for response in responses:
                fields.update(changes_after=response.changes.cursor)
                yield decode(response.changes, Changes)

    async def _watch(self, fields: dict[str, Any]) -> AsyncGenerator[pb.WatchResponse, None]:
        """After a break it asks again with the `fields` as they are by then."""
        while True:
            try:
                request = self._request("Watch", fields)
                async with aclosing(self._connection.stream("Watch", request)) as responses:
                    async for response in responses:
                        yield response
            except Unavailable as error:
                await self._connection.transport.sleep(_REWATCH_SECONDS)
                await self._connection.back_off(error, None)

    async def incidents(self, after: int = 0) -> list[Incident]:
        """The stored incidents whose id is above `after`."""
        parts = await self._collect("ListIncidents", after=after)
        return [decode(incident, Incident) for part in parts for incident in part.incidents]

    async def changes(self, after: Cursor | None = None) -> Changes:
        """The alerts and incidents that have changed since the cursor of an earlier answer."""
        changes: Changes = decode((await self._call("GetChanges", after=encode(after))).changes, Changes)
        return changes

    async def accept_incident(self, incident_id: int) -> None:
        await self._call("AcceptIncident", incident_id=incident_id)

    async def undo_accept(self, incident_id: int) -> None:
        """Take back an acceptance. The incident stays closed, and its like alerts again."""
        await self._call("UndoAccept", incident_id=incident_id)

    async def outbox(self, after: int = 0) -> list[Update]:
        """The next openings, rises and endings of incidents after this number, up to 200 at a time."""
        return list(decode((await self._call("ReadOutbox", after=after)).updates, list[Update]))

    async def quote(self, lines: Sequence[Line]) -> None:
        """Give incidents' lines their raw text and trace id."""
        await self._call("Quote", lines=encode(check_lines(lines)))

    async def services(self, seconds: float = 3600.0) -> list[Service]:
        """Each service's rate, failures and duration, over so many seconds up to the stream's time."""
        parts = await self._collect("ListServices", seconds=check_span(seconds))
        return [decode(service, Service) for part in parts for service in part.services]

    async def accept(self, alert_id: int) -> None:
        """Declare that what an alert saw is normal."""
        await self._call("Accept", alert_id=alert_id)
