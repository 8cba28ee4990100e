import json
from pathlib import Path

import pytest
from log_lines import ENVELOPES, column_of, read_log

from reverie.clients.formats.choice import format_of, text_format
from reverie.clients.formats.secrets import hide_in_column

LINES = [
    "login password=plumjam ok",
    "login with password plumjam",
    "token: plumjam accepted",
    "login as user=password=plumjam",
    "COMMAND=/usr/bin/mysql -uroot -pplumjam",
    "COMMAND=/usr/bin/curl -u admin:plumjam https://shop.example",
    "/usr/bin/sshpass -p plumjam ssh gate",
    "redis-cli -h db -a plumjam ping",
    '1798898000.1 [0 127.0.0.1:5555] "AUTH" "shop" "plumjam"',
    '"GET /cb?code=plumjam&next=%2Fa%3Fpwd%3Dplumjam HTTP/1.1" 500',
    "POST https://hooks.chat.example/services/T01/B02/plumjam failed",
    "POST https://chat.example/in/plumjamplumjamplumjam12 failed",
    "charge failed card=4111111111111111",
    "charge of 4111 1111 1111 1111 failed",
    "登录 password：plumjam",  # noqa: RUF001
    "登录成功，密码：plumjam",  # noqa: RUF001
    "Пароль: plumjam",
    "cannot reach postgres://shop:plumjam@db.example/shop",
    '{"event": "login password=plumjam", "level": "info"}',
    '{"action": "login", "credentials": {"kind": "plumjam"}}',
    '{"msg": "a", "error": "bad token=\\"plumjam\\""}',
    "action=login authorization=Basic plumjam=",
    'read {"name": "DB_PASSWORD", "type": "SecureString", "value": "plumjam"}',
    "calling with HTTPBasicAuth('bob', 'plumjam')",
]
MORE_LINES = Path(__file__).with_name("secrets.txt").read_text().splitlines()


def leaks(text):
    return "plumjam" in text or "4111" in text


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("kind", ["log", "lines", "words"])
def test_a_secret_reaches_no_event_and_no_shown_line(kind, line):
    rows = read_log(line, kind=kind)
    assert not leaks(repr(rows) + text_format(kind).shown(line))
    assert read_log(line, kind=kind, step=3) == rows


@pytest.mark.parametrize("line", MORE_LINES, ids=range(len(MORE_LINES)))
def test_nor_as_other_languages_and_programs_print_it(line):
    for text in f"2026-03-02 09:00:01 ERROR failed {line}", json.dumps({"msg": f"failed {line}"}):
        assert "jam" not in repr(read_log(text)) + text_format("log").shown(text), text


@pytest.mark.parametrize(
    "rest",
    [
        'body:\n--x\nContent-Disposition: form-data; name="password"\n\nplumjam\n--x--',
        "env:\n- name: DB_PASSWORD\n  value: plumjam",
        "refused password:\n  plumjam",
    ],
)
def test_nor_from_the_line_after_its_name(rest):
    [row] = read_log(f"2026-03-02 09:00:01 INFO {rest}\n")
    assert not leaks(repr(row))


@pytest.mark.parametrize("wrap", ENVELOPES)
def test_nor_from_inside_an_envelope_or_between_colours(wrap):
    for line in map(wrap, [*LINES, "login \x1b[36mpassword\x1b[0m=\x1b[35mplumjam"]):
        assert not leaks(repr(read_log(line)) + text_format("log").shown(line)), line


@pytest.mark.parametrize("kind", ["log", "lines"])
@pytest.mark.parametrize("pattern", [r"password=(\w+)", r"=(\w{3})", r"(\d{16})"])
def test_nor_a_key(kind, pattern):
    text = "password=plumjam\npassword=plumjam 4111111111111111\n"
    rows = read_log(text, kind=kind, key_pattern=pattern)
    assert not leaks(repr(rows)) and "plu" not in repr(rows) and "mjam" not in repr(rows)


ORDINARY = [
    "Reset password",
    "Reset password request",
    "Send password reminder (manual)",
    "Check signature",
    "Signature: Approved",
    "Issue token",
    "Pass 2",
    "Go, by this token: rise, and talk in secret:--come back.",
    "It was a secret: he never told the ring bearer about it.",
    "order 4111111111111112",
    "case-2026030209000112",
]


def test_ordinary_text_comes_through_unchanged():
    text = "\n".join(ORDINARY)
    assert column_of("token", text, kind="lines") == ORDINARY
    assert column_of("token", text, kind="words") == text.split()
    assert hide_in_column("activity", ORDINARY, "token") == ORDINARY


def test_columns():
    people = ["ann@example.org", "bob@example.org", ""]
    for role in ("key", "attribute"):
        hidden = hide_in_column("clerk", people, role)
        assert len(set(hidden)) == 3 and "example" not in repr(hidden) and hidden[2] == ""
    assert hide_in_column("dbPassword", ["plumjam", ""], "attribute") == ["<*>", ""]
    assert hide_in_column("token", ["Order", "login password=plumjam"], "token") == [
        "Order",
        "login password=<*>",
    ]
    for name in ("key", "sort_key", "tokens_used", "passengers", "password_age"):
        assert hide_in_column(name, ["a"], "attribute") == ["a"]


@pytest.mark.parametrize("wrap", [str, *ENVELOPES])
def test_what_the_user_masks_is_hidden_in_shown_lines_too(wrap):
    stored = text_format("log", [r'(?<=queue ")\w+', "password"]).settings
    assert (
        format_of(stored)
        .shown(wrap('queue "red" password=plumjam go'))
        .strip()
        .endswith('queue "***" ***=*** go')
    )
