import gzip
import os
from pathlib import Path

import pytest

from reverie.clients.formats.choice import text_format, tokens_of
from reverie.clients.sources.files import TextFile
from reverie.clients.sources.reader import Reading, read_pipe
from reverie.clients.sources.rotation import is_log
from reverie.clients.transforms.endings import Endings, end_finished
from reverie.substrate.errors import InvalidInput
from reverie.substrate.limits import MAX_TOKEN_BYTES
from reverie.substrate.tokens import END

JAVA = """\
10:00:01 ERROR payment 7 failed
java.lang.IllegalStateException: card 4111 declined
\tat shop.Pay.charge(Pay.java:41)
Caused by: java.net.SocketTimeoutException: read timed out
\t... 12 more
"""
PYTHON = """\
10:00:01 ERROR payment 7 failed
Traceback (most recent call last):
  File "/app/pay.py", line 3, in charge
    1/0
    ~^~
ZeroDivisionError: division by zero

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/app/pay.py", line 5, in charge
shop.errors.Declined: card 4111
"""
GO = """\
panic: runtime error: index out of range [5] with length 3

goroutine 1 [running]:
main.(*Shop).pay(0xc000012345, {0x1, 0x2})
\t/app/main.go:12 +0x1d
github.com/acme/shop.Run(...)
\t/app/run.go:8
created by main.main in goroutine 1
\t/app/main.go:20 +0x3
exit status 2
"""
NODE = """\
10:00:01 ERROR payment 7 failed
Error: connect refused
    at Socket.emit (node:events:517:28) {
  code: 'ECONNREFUSED'
}
"""


def tokeniser(kind, block_bytes=None, **settings):
    made = text_format(kind, **settings)
    made.block_bytes = block_bytes or made.block_bytes
    return made


@pytest.fixture
def read(tmp_path):
    def read(data, kind, block_bytes=None):
        path = tmp_path / "input"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        blocks = TextFile(path, Reading(tokeniser(kind, block_bytes), read.notes.append))
        return [
            pair
            for block in blocks
            for pair in zip(block.events.tokens, block.events.lines.tolist(), strict=True)
        ]

    read.notes = []
    return read


@pytest.mark.parametrize("block_bytes", [3, 4, 7, None])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("lines", [("é a", 1), ("b🙂", 3)]),
        ("words", [("é", 1), ("a", 1), ("b🙂", 3)]),
        ("chars", [("é", 1), (" ", 1), ("a", 1), ("\n", 1), ("\n", 2), ("b", 3), ("🙂", 3)]),
    ],
)
def test_tokens_and_their_lines(read, kind, expected, block_bytes):
    assert read("é a\n\nb🙂", kind, block_bytes) == expected
    assert not read.notes


@pytest.mark.parametrize("kind", ["log", "lines", "words"])
@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b" \r\n"),
        bytes.rstrip,
    ],
)
def test_other_ways_of_saving_give_the_same_tokens(read, kind, save):
    data = (JAVA + "done\n").encode()
    assert read(save(data), kind) == read(data, kind)


@pytest.mark.parametrize("block_bytes", [16, 100, None])
@pytest.mark.parametrize(
    ("trace", "token"),
    [
        (JAVA, "ERROR payment <*> failed ⏎ java.lang.IllegalStateException"),
        (PYTHON, "ERROR payment <*> failed ⏎ ZeroDivisionError"),
        (GO, "panic: runtime error: index out of range [<*>] with length <*>"),
        (NODE, "ERROR payment <*> failed ⏎ Error"),
    ],
    ids=["java", "python", "go", "node"],
)
def test_a_stack_trace_is_one_event(read, trace, token, block_bytes):
    events = read(f"INFO before\n{trace}INFO after\n", "log", block_bytes)
    assert events == [("INFO before", 1), (token, 2), ("INFO after", trace.count("\n") + 2)]


@pytest.mark.parametrize("line", [" INFO ready", "  9:00:01 ready", "  ready"])
def test_a_log_that_indents_its_own_lines_is_not_joined(read, line):
    assert len(read("title\n" + f"{line}\n" * 300, "log")) == 301


def test_a_bad_byte_is_reported_once_and_stops_nothing(read):
    assert read(b"a\nb\xff\nc\xfe\n", "log") == [("a", 1), ("b�", 2), ("c�", 3)]
    assert len(read.notes) == 1 and "Line 2 " in read.notes[0]


@pytest.mark.parametrize("kind", ["log", "lines", "words"])
def test_a_huge_line_is_one_token(read, kind):
    events = read("x\n" + "é" * 3_000_000 + "\ny\n", kind)
    assert [line for _, line in events] == [1, 2, 3]
    assert len(events[1][0].encode()) <= MAX_TOKEN_BYTES


def test_long_tokens_that_differ_stay_different(read):
    (one, _), (other, _) = read(f"{'x' * 5000}a\n{'x' * 5000}b\n", "lines")
    assert one != other


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a\n".encode("utf-16"), "UTF-16"),
        ("a\rb\r", "CR alone"),
        (gzip.compress(b"a\n" * 99, mtime=0)[:-9], "cut short or damaged"),
    ],
)
def test_what_cannot_be_read_is_named(read, data, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(data, "lines")


@pytest.mark.parametrize(
    ("kind", "written", "expected"),
    [("lines", "a\nb", ["a"]), ("words", "a b", ["a"]), ("chars", "a", ["a"]), ("log", NODE, None)],
)
def test_a_quiet_pipe_gives_its_whole_tokens_without_waiting_for_more(kind, written, expected):
    reading, writing = os.pipe()
    os.write(writing, written.encode())
    tokens = list(next(read_pipe(f"/dev/fd/{reading}", Reading(tokeniser(kind), print))).events.tokens)
    assert tokens == (expected or ["ERROR payment <*> failed ⏎ Error"])
    os.close(reading)
    os.close(writing)


@pytest.mark.parametrize("block_bytes", [8, None])
def test_each_key_of_a_finished_file_ends_after_its_last_event(tmp_path, block_bytes):
    (path := tmp_path / "a.log").write_text("a1 go\nb2 go\nidle\na1 stop\nb2 stop\n")
    blocks = list(
        end_finished(
            TextFile(path, Reading(tokeniser("log", block_bytes, key_pattern=r"\w\d"), print)), Endings()
        )
    )
    events = [pair for block in blocks for pair in zip(block.events.keys, block.events.tokens, strict=True)]
    assert events == [
        ("a1", "go"),
        ("b2", "go"),
        ("", "idle"),
        ("a1", "stop"),
        ("a1", END),
        ("b2", "stop"),
        ("b2", END),
    ]
    assert not list(TextFile(path, Reading(tokeniser("log"), print), blocks[-1].bookmark))


def test_names_of_logs():
    logs = ["app.log", "APP.LOG", "app.log.1", "app.log.2.gz", "app.log-20260102", "access_log", "syslog.1"]
    assert all(is_log(Path("/srv", name)) for name in logs)
    assert not any(is_log(Path("/srv", name)) for name in ["catalog", "book.txt", "log.csv", "part-1"])


def test_arguments_are_cut_as_the_input_was():
    assert tokens_of(["10:00 job 7 done"], text_format("log").settings) == ["job <*> done"]
    assert tokens_of(["to be", "or"], text_format("words").settings) == ["to", "be", "or"]
    assert tokens_of(["a b"], {"tokens": "table"}) == ["a b"]
