"""Which log lines share a token. The lines are made up, in the formats of common programs."""

import random
import string
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reverie.clients.formats.key_pattern import KeyPattern
from reverie.clients.formats.logs.format import Logs
from reverie.clients.formats.secrets import hide_secrets
from reverie.substrate.errors import InvalidInput
from reverie.substrate.limits import MAX_TOKEN_BYTES


def tokens(*lines, tokeniser=None):
    return list((tokeniser or Logs()).cut("\n".join(lines).encode(), 1, hold=False).events.tokens)


class Values:
    """Random values for the fields of a template."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def __getitem__(self, field):
        pick, number = self.random.choice, self.random.randrange
        word = pick(["alice", "root", "orders", "images", "www-data", "admin", "cart"])
        clock = f"{number(24):02}:{number(60):02}:{number(60):02}"
        month, day = pick(["Jan", "Feb", "May", "Sep", "Dec"]), number(1, 29)
        return {
            "n": str(number(10 ** number(1, 8))),
            "signed": str(number(-500, 500)),
            "iso": f"2026-01-{day:02}T{clock}.{number(1000):03}{pick(['Z', '+01:00', '-05:00'])}",
            "stamp": f"2026-{number(1, 13):02}-{day:02} {clock},{number(1000):03}",
            "syslog": f"{month} {day:2} {clock}",
            "ctime": f"{pick(['Mon', 'Sat'])} {month} {day:02} {clock} {pick(['UTC ', 'CEST ', ''])}2026",
            "clf": f"{day:02}/{month}/2026:{clock} {pick(['+0000', '-0700'])}",
            "glog": f"{number(1, 13):02}{day:02} {clock}.{number(10**6):06}",
            "ip": pick([".".join(str(number(256)) for _ in range(4)), "::1", "fe80::ab:cdef", "2001:db8::7"]),
            "mac": ":".join(pick(["ab", "ff", "0c", "17"]) for _ in range(6)),
            "host": pick(
                [
                    "web-1",
                    "db7.prod.example.com",
                    "example.org",
                    "localhost",
                    "10.0.0.7",
                    "a.edu.hk",
                    "a.b.xyz",
                ]
            ),
            "machine": pick(["web-1", "gateway", "ip-10-0-0-7"]),
            "uuid": str(uuid.UUID(int=self.random.getrandbits(128))),
            "hex": pick([f"{self.random.getrandbits(48):012x}", "deadbeefcafe", "0x7ffe"]),
            "id": "".join(self.random.choices(string.ascii_letters, k=7)) + str(number(10)),
            "path": pick(
                ["/", f"/{word}", f"/api/v2/{word}/{number(99)}?q={word}&page=2", f"/srv/{word}.html"]
            ),
            "file": pick([f"/var/{word}/x.db", f"{word}.pdf", f"data/{word}/a", f"C:\\Users\\{word}\\a.txt"]),
            "url": pick([f"https://example.com/{word}", "http://10.0.0.1:8080/a,b?c=d"]),
            "referrer": pick(["-", f"https://example.com/{word}"]),
            "agent": pick(["curl/8.5.0", "Mozilla/5.0 (X11; Linux x86_64) Firefox/130.0", "-", "Probe"]),
            "user": word,
            "who": pick(["-", word]),
            "size": pick(["-", str(number(999)), str(number(99999))]),
            "took": pick([f"{number(999)}ms", f"{number(9)}.5s", f"{number(999)}µs", "1m30s", "204 ms"]),
            "amount": pick([f"{number(999)} B", f"{number(99)}.5 KB", "3 GiB"]),
            "ids": ", ".join(str(number(999)) for _ in range(number(1, 5))),
            "ok": pick(["200", "201", "204"]),
            "email": pick([f"{word}@example.com", f"a.{word}+x@mail.example.co.uk"]),
        }[field]


TEMPLATES = [
    "{syslog} {machine} sshd[{n}]: Accepted publickey for {user} from {ip} port {n} ssh2",
    "{syslog} {machine} sshd[{n}]: Failed password for {user} from {ip} port {n} ssh2",
    "{syslog} {machine} sshd[{n}]: Failed password for invalid user {user} from {ip} port {n} ssh2",
    "{syslog} {machine} CRON[{n}]: pam_unix(cron:session): session opened for user {user} by (uid={n})",
    "{syslog} {machine} CRON[{n}]: pam_unix(cron:session): session closed for user {user}",
    "{syslog} {machine} sshd[{n}]: input_userauth_request: invalid user {user} [preauth]",
    "{syslog} {machine} dhclient: lease for {mac} renewed in {n} seconds.",
    '{iso} [INF] Sign-in request for "{user}" was accepted',
    "{stamp} [WebAdmin] Failed login attempt - username:{user} ip: {ip}",
    "{stamp} [Note] Access denied for user '{user}'@'{host}' (using password: YES)",
    "{stamp} imap-login: Disconnected: user=<{user}>, rip={ip}",
    "{stamp} Authentication failed for {user} from {ip}",
    '[{clf}] - {ok} {ok} - GET https a.org "{path}" [Client {ip}] "curl/{n} ({user})" "{referrer}"',
    "{iso} {machine} kernel: [{n}.{n}] eth0: link is up",
    '{ip} - {who} [{clf}] "GET {path} HTTP/1.1" {ok} {size} "{referrer}" "{agent}"',
    '{ip} - {who} [{clf}] "GET {path} HTTP/2.0" 404 {size} "{referrer}" "{agent}"',
    '{ip} - {who} [{clf}] "POST {path} HTTP/1.1" {ok} {size} "{referrer}" "{agent}"',
    "[{ctime}] [error] [client {ip}] File does not exist: {path}",
    '{{"time":"{iso}","level":"info","msg":"served","path":"{path}","status":{ok},"ms":{n},"user":"{user}"}}',
    '{{"time":"{iso}","level":"info","msg":"served","path":"{path}","status":502,"ms":{n},"user":"{user}"}}',
    '{{"level": 30, "time": {n}, "hostname": "{machine}", "reqId": "{user}", "msg": "done"}}',
    '{{"level": 50, "time": {n}, "hostname": "{machine}", "reqId": "{user}", "msg": "done"}}',
    'ts={iso} level=info caller=main.go:{n} msg="job started" job_id={uuid} user={user} took={took}',
    'ts={iso} level=info caller=main.go:{n} msg="job paused" job_id={uuid} user={user} took={took}',
    "{stamp} INFO  [http-nio-8080-exec-{n}] c.e.shop.Orders - Order {id} placed by {email}",
    "{stamp} ERROR [http-nio-8080-exec-{n}] c.e.shop.Orders - Order {id} placed by {email}",
    "{stamp} WARN  [pool-{n}-thread-{n}] c.e.shop.Cache - Evicted {amount} for keys [{ids}], drift {signed}",
    "INFO:urllib3.connectionpool:Starting new connection ({n}): {host}:{n}",
    "{stamp} - worker - WARNING - could not read {file}, trying {url}",
    "I{glog} {n} controller.go:{n}] synced {hex} in {took}",
    "E{glog} {n} controller.go:{n}] synced {hex} in {took}",
    '[GIN] 2026/01/02 - 10:00:00 | {ok} | {took} | {ip} | GET "{path}"',
    '[GIN] 2026/01/02 - 10:00:00 | 500 | {took} | {ip} | GET "{path}"',
    "{iso} \x1b[32minfo\x1b[0m: GET {path} {ok} {took}",
    "{iso} \x1b[32minfo\x1b[0m: GET {path} 503 {took}",
    "{iso} \x1b[31merror\x1b[0m: GET {path} 503 {took}",
    "{stamp} INFO 用户{n}登录成功",
    "{stamp} INFO 用户{n}登录失败",
]


@pytest.mark.parametrize("template", TEMPLATES)
def test_lines_that_differ_in_their_values_have_one_token(template):
    found = {
        token: line
        for line in (template.format_map(Values(seed)) for seed in range(60))
        for token in tokens(line)
    }
    assert len(found) == 1, found


def test_different_events_have_different_tokens():
    assert len(set(tokens(*(template.format_map(Values(0)) for template in TEMPLATES)))) == len(TEMPLATES)


def test_a_token_does_not_depend_on_other_lines():
    lines = [template.format_map(Values(seed)) for seed in range(3) for template in TEMPLATES]
    assert tokens(*lines) == [tokens(line)[0] for line in lines]


@pytest.mark.parametrize(
    ("line", "token"),
    [
        ("2026-01-02 10:00:00,123 INFO job 17 started", "INFO job <*> started"),
        ('::1 - bob [02/Jan/2026:10:00:00 +0000] "GET /a HTTP/1.1" 503 12 "-" "curl"', '"GET <*>" 5xx <*>'),
        ("level=warn status=404 bytes=404", "WARNING bytes=<*> status=4xx"),
        ("12345", "<*>"),
    ],
)
def test_stored_substrates_rely_on_these_exact_tokens(line, token):
    assert tokens(line) == [token]


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("worker 7 {}", "started", "paused"),
        ("job=7 state={}", "started", "paused"),
        ("10:00 INFO auth: {}", "started", "paused"),
        ("10:00 INFO TokenService: {}", "started", "paused"),
        ("auth={} for 7", "ok", "failed"),
        ("10:00:00 {} /a", "GET", "POST"),
        ("INFO {} GET /a", "200", "500"),
        ("GET /a took 215ms {}", "200", "500"),
        ("user 17 {}", "created", "deleted"),
        ("user alice logged {}", "in", "out"),
        ("password {} for user 7", "changed", "expired"),
        ("10:00:00-{}-disk full", "INFO", "ERROR"),
        ("s3.upload.{}", "started", "failed"),
        ("<{}>Jan  2 10:00:00 host app: disk full", "11", "14"),
        ("request GET /orders status {} in 3 ms", "200", "500"),
        ("GET /orders -> {} (12ms)", "200", "500"),
        ("GET /orders/7 {}", "200", "500"),
        ("POST /pay returned {}", "200", "500"),
        ("upstream said {}", "200 OK", "502 Bad Gateway"),
        ('{{"res":{{"statusCode":{}}}}}', "200", "500"),
        ("method=GET path=/a code={}", "200", "500"),
        ("HTTP {} from upstream", "200", "500"),
        ('lb 0/0/1/2/3 {} 1234 - - ---- "GET /a HTTP/1.1"', "200", "503"),
        ('{{"msg":"password=x","level":"{}"}}', "info", "error"),
        ("Authorization: Bearer abc status={}", "200", "500"),
    ],
)
def test_what_tells_events_apart_is_kept(template, one, other):
    assert len(set(tokens(template.format(one), template.format(other)))) == 2


SECRETS = [
    "login password={} ok",
    "login PASSWORD: {}",
    "login with password {}",
    "the password is {}",
    "password for bob is {}",
    "new password set to '{} two'",
    'db.password2 = "one {}"',
    "DB_PASS={} AWS_SECRET_ACCESS_KEY=ab/{}+x",
    '{{"password": "one \\" {}", "n": 1}}',
    '{{"body":"{{\\"apiKey\\":\\"{}\\"}}"}}',
    "{{'client_secret': '{}'}}",
    "params[password]={}&x=1",
    "password=/a,{}",
    'GET /a;token="{}"',
    "GET /reset?token={}&to={}%40example.com HTTP/1.1",
    "Authorization: Bearer {}",
    "authorization=Basic {}==",
    "sent bearer {}.{}",
    "X-Api-Key: {}",
    "Authorization: Token {}",
    "secret_key: {}",
    "Cookie: theme=dark; sid={}",
    "run --password {} --api-key {}",
    "<password>{}</password>",
    "connect postgres://app:{}@db/shop",
    "connect postgres://app:a,b'{}@db/shop",
    "mail to {}@example.com failed",
    "mail to <first.{}+tag@{}.example.org>",
    "用户{}@example.com登录",
    "using ghp_{} and sk-live-{}",
    "CREATE USER bob IDENTIFIED BY '{}'",
    "password=\x1b[1m{}",
    "x" * 9000 + " password={}",
]


@pytest.mark.parametrize("secret", ["swordfishes", "Tr0ub4dor-swordfishes", "swordfishes!x"])
@pytest.mark.parametrize("template", SECRETS, ids=lambda template: template[:40])
def test_secrets_reach_neither_tokens_nor_shown_lines(template, secret):
    if "!" in secret and any(mark in template for mark in ("@", "%40", "ghp_")):
        secret = secret.replace("!", "_")
    line = template.format(secret, secret)
    assert "swordfish" not in tokens(line)[0]
    assert "swordfish" not in hide_secrets(line, "***")


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        (r"user=(\S+)", "user={}@example.com in"),
        (r"token=(\w+)", "GET /a?token={}"),
        (r"=(\w+)@", "to={}@a.org"),
    ],
)
def test_a_secret_that_is_the_key_is_hashed(pattern, line):
    lines = "\n".join(line.format(name) for name in ("alice", "bob", "alice")).encode()
    keys = list(Logs(key_pattern=KeyPattern(pattern)).cut(lines, 1, hold=False).events.keys)
    assert keys[0] == keys[2] != keys[1]
    assert "alice" not in keys[0]


@pytest.mark.parametrize(
    "pattern", [r"job (\w+)", r"(job) (?P<key>\w+)", r"task (\d+)|job (\w+)", r"(?<=job )\w+"]
)
def test_the_key_comes_from_the_line_and_leaves_the_token(pattern):
    cut = Logs(key_pattern=KeyPattern(pattern)).cut(b"job red done\r\nidle\njob blue done\n", 1, hold=False)
    assert list(cut.events.keys) == ["red", "", "blue"]
    assert list(cut.events.tokens) == ["job <*> done", "idle", "job <*> done"]


def test_a_users_own_mask():
    tokeniser = Logs([r"(?<=queue )\w+", r"[^:]+$"])
    assert tokens("queue red: a b", "queue blue: c", tokeniser=tokeniser) == ["queue <*>"] * 2


@pytest.mark.parametrize(("mask", "cause"), [("(", "not a regular expression"), ("x*", "empty")])
def test_a_bad_mask_is_refused(mask, cause):
    with pytest.raises(InvalidInput, match=cause):
        Logs([mask])


PIECES = [
    b"/",
    b"\x1b[",
    b"200",
    b"level=",
    b"E0102 ",
    b"\xff",
    b"\xf0\x9f\x99\x82" * 700,
    b"@",
    b" ",
    b"\n",
    b"<",
    b"a1",
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=5), max_size=30).map(b"".join))
def test_any_bytes_give_valid_tokens_on_real_lines(data):
    cut = Logs().cut(data, 1, hold=False)
    assert all(0 < len(token.encode()) <= MAX_TOKEN_BYTES for token in cut.events.tokens)
    assert list(cut.events.lines) == sorted(set(cut.events.lines))
    assert all(data.split(b"\n")[line - 1] for line in cut.events.lines)
