import pytest
from log_lines import ENVELOPES

from reverie.clients.formats.choice import looks_like_log

LOGS = [
    "2026-03-02 09:00:01,250 INFO order 12 paid",
    "Mar  2 09:00:01 gate sshd[812]: Connection closed",
    '10.0.0.7 - - [02/Mar/2026:09:00:02 +0000] "GET /a HTTP/1.1" 200 9 "-" "Mozilla/5.0 (KHTML, like Gecko)"',
    "2026-03-02 09:00:05|user=robin|action=login",
    "2026-03-02T09:00:01Z\tINFO\tserver\tstarted",
    "2016-09-28 04:30:30, Info    CBS    Loaded",
    'ERROR order 12 failed\nTraceback (most recent call last):\n  File "a"\n    b()\nKeyError: 7',
    "info: Shop.Worker[0]\n      Order 12 paid",
    "\x1b[0mGET /basket/0 \x1b[32m200\x1b[0m 2.41 ms - 11",
    "level=info msg=go",
    '{"level":30,"time":1772442021000,"msg":"go"}',
    '{"event": "login", "level": "info"}',
    '{"request":"GET /a HTTP/1.1","status":"200"}',
    *(wrap("go").rstrip() for wrap in ENVELOPES),
]
OTHERS = [
    "",
    "It was late, and the error was hers.\nError upon error, she said, at 10:30.\nNote: nobody listened.",
    "open\nread\nERROR\nclose",
    "error handling\nReset password\nuser=bob",
    "2026-03-02 09:00:01\n2026-03-02 09:00:02",
    "1772442001\n17",
    "time,level,activity\n2026-03-02 09:00:01,INFO,Order placed\n2026-03-02 09:00:02,WARN,Pack it",
    "time\tcase\tactivity\n2026-03-02 09:00:01\t7\tOrder placed\n2026-03-02 09:00:02\t7\tPack it",
    "2026-03-02 09:00:01;7;Order placed",
    '{"case":"7","activity":"Order","level":"info","time":"2026-03-02T09:00:01Z"}',
    '{"token":"a"}',
    '[\n{"level":"info","msg":"go","time":"2026-03-02T09:00:01Z"},',
    '{"order":7,"step":"Pack"}',
]


@pytest.mark.parametrize(
    ("text", "expected"), [*((log, True) for log in LOGS), *((o, False) for o in OTHERS)]
)
def test_a_log_is_known_by_its_content(text, expected):
    many = f"{text}\n".encode() * 1000
    tops = [text.encode(), many[:20_001], b"\xef\xbb\xbf" + many.replace(b"\n", b"\r\n")]
    assert [looks_like_log(top) for top in tops] == [expected] * 3
