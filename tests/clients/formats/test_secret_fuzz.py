"""How languages print a name beside its value. For a longer search, call `check` with more seeds."""

import json
import random
import re

import pytest
from log_lines import ENVELOPES, read_log

from reverie.clients.formats.choice import text_format

NAMES = ["password", "DB_PASSWORD", "x-api-key", "Authorization", "clientSecret", "access_token", "db.passwd"]
VALUES = ["plumjam", "Plum7jam", "plumjam!x", "a-plumjam=="]
SPACED = ["Basic plumjam", "Bearer plumjam"]
# N and V are a bare name and value. <N> and <V> are in the quotes of a language.
PAIRS = [
    *[
        "(<N>, <V>)",
        "[<N>, <V>]",
        "[(<a>, <b>), (<N>, <V>)]",
        "[<N>,<V>,<a>,<b>]",
        "(<N>, [<V>])",
        "{<N>,<V>}",
    ],
    *["{<N>: <V>}", "{<N>: [<V>]}", "{<N>=><V>}", "{:N=><V>}", "{:N <V>}", "{ N: <V> }", "Config(N=<V>)"],
    *["{<name>: <N>, <value>: <V>}", "{<value>: <V>, <name>: <N>}", "{ key: <N>, value: <V> }"],
    *["{<key>:<N>,<value>:{<stringValue>:<V>}}", "Header(name=<N>, value=<V>)", "Header(name=N, value=V)"],
    *["{Name:N Value:V}", "EnvVar{Name:N,Value:V,ValueFrom:nil,}", "{N V nil}", "map[N:V]", "map[N:[V]]"],
    *["[N, V]", "(N,V)", "{N=V}", "[N] => V", "ParameterKey=N,ParameterValue=V", "set(<N>, <V>)", "N(<V>)"],
    *[
        '<property name="N" value="V"/>',
        "<param-name>N</param-name><value>V</value>",
        '<entry key="N">V</entry>',
    ],
    *[
        '["N"]=> string(7) "V"',
        's:8:"N";s:7:"V";',
        '{<<"N">>,<<"V">>}',
        '#{<<"N">> => <<"V">>}',
        'N: Some("V")',
    ],
    *["{&quot;N&quot;:&quot;V&quot;}", "N=(<a>, <V>)"],
]
COMMANDS = [
    *[
        "mysqldump --password V shop",
        "mysql -uroot -pV",
        "curl -u bob:V -s",
        "curl --user bob:V",
        "app --api-key V",
    ],
    *[
        "sshpass -p V ssh",
        "docker login -u bob -p V",
        "redis-cli -a V ping",
        "app --token=V",
        "ldapsearch -w V",
    ],
]
QUOTES = ["'{}'", '"{}"', "b'{}'", "u'{}'"]
PLACES = [
    "{}",
    "2026-03-02 09:00:01 ERROR failed with {} after 3 tries",
    lambda text: json.dumps({"level": "error", "msg": f"failed with {text}"}),
    lambda text: json.dumps({"msg": "failed", "error": text}),
    lambda text: f"level=error msg={json.dumps(text)}",
]


def printed(pick):
    quote, value = pick.choice(QUOTES).format, pick.choice(VALUES)
    if pick.random() < 0.25:
        quote = pick.choice([quote, str])
        words = [quote(word.replace("V", value)) for word in pick.choice(COMMANDS).split()]
        return f"[{pick.choice([', '] if quote is str else [', ', ',']).join(words)}]"
    text, name = pick.choice(PAIRS), pick.choice(NAMES)
    value = pick.choice(SPACED) if name == "Authorization" else value
    for word in ("N", "V", "a", "b", "name", "key", "stringValue", *(["value"] if "</" not in text else [])):
        text = text.replace(f"<{word}>", quote(word))
    return re.sub(r"\b[NV]\b", lambda match: name if match[0] == "N" else value, text)


def check(seed):
    pick = random.Random(seed)
    place = pick.choice(PLACES)
    line = (place.format if isinstance(place, str) else place)(printed(pick))
    for kind, text in [("log", pick.choice([str, str, *ENVELOPES])(line)), ("lines", line)]:
        seen = repr(read_log(text, kind=kind)) + text_format(kind).shown(text)
        assert "jam" not in seen, text


def test_a_value_beside_the_name_of_a_secret_is_hidden():
    for seed in range(600):
        check(seed)


@pytest.mark.parametrize(
    "line",
    [
        '{"field":"password","level":"info"}',
        '{"msg":"wrong password","user":"bob"}',
        "['ls', '-l', '/srv'] ended, ['docker', 'run', '-u', '1000:1000']",
        "('key', 'colour') {'name': 'colour', 'value': 'red'}",
        "refused (password expired), [auth] started",
    ],
)
def test_what_only_looks_so_is_shown(line):
    assert text_format("log").shown(line) == line
