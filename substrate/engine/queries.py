"""Queries are event rows with no token yet: they ask what would come next.

To predict after each event of a stride, the kernels take the events and their queries in turn. Or they take
nothing but queries.
"""

from reverie.substrate.compiled import Array, gil_kernel, index, inline, signed
from reverie.substrate.stream.intake import copy_context, start_context
from reverie.substrate.stream.rows import END_ID, START


@inline
def ranking_of(events: Array, at: int, ranked: Array) -> int:
    """A query's row in `ranked`, which is empty if there are none; -1 for any other event."""
    return at if len(ranked) == len(events) else at >> 1 if len(ranked) and at & 1 else -1


@inline
def is_answered_next(events: Array, at: int, ranked: Array) -> bool:
    """Whether the row after this query is the very event that it asks about."""
    following = events[index(min(at + 1, len(events) - 1))]
    in_turn = len(ranked) < len(events) and at + 1 < len(events)
    return bool(in_turn and following.key_row == events[at].key_row and not following.fresh)


@gil_kernel
def add_queries(events: Array, contexts: Array, latest: Array, rows: Array) -> None:
    """Put a query for its key after each event. `latest` is scratch, with a place for each key's row.

    The keys' contexts have moved on to the end of the stride, but a key's next event shows what came between.
    """
    for at in range(len(events)):
        event, query = events[at], rows[2 * at + 1]
        rows[2 * at] = event
        before = signed(latest[event.key_row])
        if before < at and events[index(before)].key_row == event.key_row and not event.fresh:
            copy_context(event, rows[index(2 * before + 1)])
        latest[event.key_row] = at
        query.key, query.key_row, query.fresh = event.key, event.key_row, event.token == END_ID
        if query.fresh:
            start_context(query, signed(START))
        else:
            copy_context(contexts[event.key_row], query)
