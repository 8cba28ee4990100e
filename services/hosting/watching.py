"""The responses to a Watch, made from a substrate's changes wherever those come from."""

from collections.abc import Callable, Iterator

from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import decode, encode
from reverie.substrate import Changes, Cursor
from reverie.substrate.alerts.tail import AlertTail


def watch_responses(
    request: pb.WatchRequest, follow: Callable[[Cursor], Iterator[Changes]]
) -> Iterator[pb.WatchResponse]:
    """`follow` gives all that changes after a cursor, for as long as the caller is there."""
    if request.HasField("changes_after"):
        for changes in follow(decode(request.changes_after, Cursor)):
            yield pb.WatchResponse(changes=encode(changes), life=changes.cursor.life)
        return
    tail = AlertTail(request.after, request.life if request.HasField("life") else None)
    for changes in follow(tail.cursor):
        for alert in tail.take(changes).raised:
            yield pb.WatchResponse(alert=encode(alert), life=changes.cursor.life)
