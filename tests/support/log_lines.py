"""Reading made-up logs, and wrapping them as other programs would."""

import json
import math
from datetime import UTC, datetime

from reverie.clients.formats.choice import text_format

WRITTEN = datetime(2026, 3, 4, tzinfo=UTC).timestamp()


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def rows_of(events):
    """Each event as a dictionary of all that it has."""
    columns = {"token": events.tokens, "key": events.keys, "line": events.lines, "time": events.times}
    columns = {
        name: list(column) for name, column in (columns | events.attributes).items() if column is not None
    }
    return [
        {
            name: column[at]
            for name, column in columns.items()
            if column[at] is not None and not (isinstance(column[at], float) and math.isnan(column[at]))
        }
        for at in range(len(events))
    ]


def read_log(text, modified=WRITTEN, top="", step=None, kind="log", **options):
    """With a `step`, the text arrives that many bytes at a time."""
    data = text if isinstance(text, bytes) else text.encode()
    chosen, step = text_format(kind, **options).for_file(top.encode(), modified), step or len(data) + 1
    rows, unread, line = [], b"", 1
    for at in range(0, len(data), step):
        unread += data[at : at + step]
        if whole := chosen.whole(unread):
            cut = chosen.cut(unread[:whole], line, hold=True)
            rows += rows_of(cut.events)
            line += unread.count(b"\n", 0, whole - cut.held)
            unread = unread[whole - cut.held :]
    return rows + rows_of(chosen.cut(unread, line, hold=False, final=True).events)


def column_of(name, text, **options):
    return [row.get(name) for row in read_log(text, **options)]


def in_docker(line, end="\n", stream="stdout"):
    record = {"log": line + end, "stream": stream, "time": "2026-03-02T09:00:01.5Z"}
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c") + "\n"


def in_shuffled_docker(line):
    return json.dumps({"time": "2026-03-02T09:00:01.5Z", "stream": "stderr", "log": line + "\r\n"}) + "\n"


def in_cri(line, tag="F", stream="stdout"):
    return f"2026-03-02T10:00:01.500000000+01:00 {stream} {tag} {line}\n"


def in_journal(line, **fields):
    record = {"MESSAGE": line, "__REALTIME_TIMESTAMP": "1772442001500000", "SYSLOG_IDENTIFIER": "shop"}
    return json.dumps(record | fields) + "\n"


def in_old_syslog(line):
    return f"Mar  2 09:00:01.5 gate shop: {line}\n".replace("\t", "#011").replace("\x1b", "#033")


def in_new_syslog(line):
    return (
        f'<14>1 2026-03-02T09:00:01.5Z gate shop 812 - [origin ip="10.0.0.7" note="a \\] b"] \ufeff{line}\n'
    )


CONTAINERS = [in_docker, in_shuffled_docker, in_cri]
ENVELOPES = [*CONTAINERS, in_journal, in_old_syslog, in_new_syslog]
