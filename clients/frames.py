"""Feeds a data frame as `reverie feed` does a table, and gives its scores as one."""

import hashlib
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import narwhals as nw
import numpy as np
import pyarrow as pa

from reverie.clients.blocks import Block, Cut
from reverie.clients.feed.dreams import Dreams
from reverie.clients.feed.input import History
from reverie.clients.feed.table_loading import cuts_of, load_tables, with_services
from reverie.clients.feed.table_parts import Parts
from reverie.clients.formats.tables.format import TableFormat, checked
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.typed import BATCH_ROWS, typed_rows
from reverie.clients.sinks.sheets import cells
from reverie.substrate import AnySubstrate, Events, InvalidInput, LimitExceeded, Scores
from reverie.substrate.batch import Batch
from reverie.substrate.oddness.reasons import KeyReason
from reverie.substrate.results import FORECAST_SCORES, PERCENTILES

_ARGUMENTS = {"attribute": "attributes", "end-token": "end_tokens"}

# A plain substrate has no writers, so the bookmarks of its tables are kept here for as long as it lives.
_bookmarks: WeakKeyDictionary[AnySubstrate, dict[str, bytes]] = WeakKeyDictionary()

logger = logging.getLogger("reverie")


def observe_table(
    substrate: AnySubstrate,
    table: Any,
    *,
    name: str | None = None,
    key: str | Sequence[str] | None = None,
    token: str | Sequence[str] | None = None,
    time: str | Sequence[str] | None = None,
    attributes: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    end_tokens: str | Sequence[str] = (),
    open_within: str | timedelta | None = None,
    date_order: str | None = None,
    deadline: str | None = None,
    time_zone: str | None = None,
    learn: bool = True,
    normal: bool = False,
    forecast: bool = False,
) -> Any:
    """Sort a pandas, polars or Arrow table by time, end its finished keys, and score and learn each event.

    The arguments are the options of `reverie feed`. Returns the same kind of table, with one row for each
    event and each END, in the order in which they were observed. Its column `row` is the place in `table`.

    Tables with one `name` are versions of each other, so rows that were learned from one are passed over.
    """
    frame = _as_frame(table)
    if isinstance(open_within, timedelta):
        open_within = f"{open_within.total_seconds():f}s"
    key, token, time = (None if names is None else "+".join(_texts(names)) for names in (key, token, time))
    columns = _texts(attributes), _texts(ignore)
    options = TableOptions(
        None, key, token, time, _texts(end_tokens), open_within, *columns, date_order, deadline, time_zone
    )
    batches = _as_arrow(frame).to_batches(BATCH_ROWS)

    def start(options: TableOptions) -> tuple[TableFormat, Iterable[Cut]]:
        rows = TableFormat(options)
        return rows, cuts_of(rows, typed_rows(batches, options, first_row=0), "")

    writer = (
        f"table-{hashlib.sha256(str(name).encode()).hexdigest()[:32]}" if learn and name is not None else None
    )
    history = History(_bookmark(substrate, writer), open_keys=substrate.open_keys, is_kept=bool(writer))
    with ExitStack() as stack:
        try:
            options = replace(checked("", options), remembered=getattr(substrate, "tokeniser", None) or {})
            [loaded] = stack.enter_context(load_tables({"": start}, options))
            parts = Parts([loaded], [history])
        except InvalidInput as error:
            error.args = (_in_python(str(error)),)
            raise
        blocks = (with_services(block, loaded.layout, None) for block in parts.alone(""))
        first = next(blocks, None) or Block(loaded.no_events())
        _check_room(substrate, parts.endings.most_open_keys)
        if learn and hasattr(substrate, "use_tokeniser"):
            substrate.use_tokeniser(loaded.rows.settings)
        logger.info("%s", _in_python(" ".join(loaded.notes + parts.notes)))
        for note in parts.parts[""].losses:
            logger.warning("%s", _in_python(note))
        template = Batch(first.events[:0], learn, normal, forecast=forecast)
        scored = list(_observed(substrate, chain([first], blocks), template, writer))
    return nw.from_arrow(
        pa.concat_tables(scored, promote_options="default").select(scored[-1].column_names),
        backend=frame.implementation,
    ).to_native()


def _texts(given: Any) -> tuple[str, ...]:
    return tuple(map(str, [given] if isinstance(given, str | int) else given))


def _in_python(message: str) -> str:
    """The messages are written for the command line."""
    message = message.replace(" --relearn learns the table afresh.", "")
    message = re.sub(r"\bline (?=\d)", "row ", message.replace("the file's", "the table's"))
    message = re.sub(r"(--[a-z-]+) (none|day-first|DATE\+TIME|COLUMN)\b", r"\1'\2'", message)
    return re.sub(
        r"--([a-z-]+)", lambda found: _ARGUMENTS.get(found[1], found[1]).replace("-", "_") + "=", message
    )


def _as_frame(table: Any) -> nw.DataFrame[Any]:
    frame: object = nw.from_native(
        pa.Table.from_batches([table]) if isinstance(table, pa.RecordBatch) else table, pass_through=True
    )
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InvalidInput(f"the table must be a pandas, polars or Arrow table, not {type(table).__name__}")
    index = nw.maybe_get_index(frame)  # pandas may hold the time or the key there
    if (
        index is not None
        and (any(index.names) or index.dtype.kind == "M")
        and not set(index.names) & set(frame.columns)
    ):
        frame = nw.from_native(table.reset_index(), eager_only=True)
    return frame


def _as_arrow(frame: nw.DataFrame[Any]) -> pa.Table:
    columns = {}
    for series in frame.iter_columns():
        try:
            columns[str(series.name)] = series.to_arrow()
        except (pa.ArrowException, OverflowError):
            # Pandas lets a column mix numbers, texts and anything else.
            values = zip(series.to_list(), series.is_null().to_list(), strict=True)
            columns[str(series.name)] = pa.array(
                [None if null else str(cell) for cell, null in values], pa.string()
            )
    return pa.table(columns)


def _check_room(substrate: AnySubstrate, keys: int) -> None:
    stats = substrate.stats()
    if keys > stats.key_capacity:
        memory_mb = int(2 * substrate.options.get("memory_mb", 0) * keys / stats.key_capacity)
        problem = f"{keys:,} keys are open at once, and the substrate has room for {stats.key_capacity:,}"
        raise LimitExceeded(f"{problem}: give it memory_mb={memory_mb}")


def _bookmark(substrate: AnySubstrate, writer: str | None) -> bytes:
    if writer and hasattr(substrate, "position"):
        return bytes(substrate.position(writer).bookmark)
    return _bookmarks.get(substrate, {}).get(writer, b"") if writer else b""


def _observed(
    substrate: AnySubstrate, blocks: Iterable[Block], template: Batch, writer: str | None
) -> Iterator[pa.Table]:
    dreams = Dreams(substrate.excite if template.learn and getattr(substrate, "dreams", True) else None)
    for block in blocks:
        start, ends = 0, block.events.tokens.ends
        while True:
            stop = start + dreams.tokens_until_due
            while stop < len(ends) and ends[stop]:
                stop += 1  # as in a feed, an END stays with its event
            part = block.part(start, stop)
            batch = replace(template, events=part.events)
            if writer and part.bookmark and hasattr(substrate, "position"):
                batch = replace(batch, writer=writer, bookmark=part.bookmark)
            scores = substrate.observe_batch(batch)
            if writer and part.bookmark and not batch.writer:
                _bookmarks.setdefault(substrate, {})[writer] = part.bookmark
            yield _table_of(part.events, scores, template.forecast)
            dreams.count(len(part.events))
            if (start := stop) >= len(ends):
                break
    dreams.at_end()


def _table_of(events: Events, scores: Scores, forecast: bool) -> pa.Table:
    columns: dict[str, Any] = {"row": events.line_numbers}
    if events.keys is not None:
        columns["key"] = pa.array(cells(events.keys, str), pa.string())
    columns |= {"token": pa.array(cells(events.tokens, str), pa.string()), "end": events.tokens.ends}
    if events.times is not None:
        microseconds = pa.array(np.round(events.times * 1e6), from_pandas=True).cast(pa.int64(), safe=False)
        columns["time"] = microseconds.cast(pa.timestamp("us", "UTC"))
    columns |= {name: getattr(scores, name) for name in ("surprise", "hit", "novel", "alert")}
    if events.keys is not None:
        reasons = pa.array([reason.name.lower().replace("_", " ") for reason in KeyReason])
        columns |= {"key_score": scores.key_score, "key_reason": reasons.take(scores.key_reason)}
    for name in FORECAST_SCORES if forecast and len(scores.next_seconds) == len(events) else ():
        columns |= {f"{name}_p{share}": getattr(scores, name)[:, at] for at, share in enumerate(PERCENTILES)}
    return pa.table(columns)
