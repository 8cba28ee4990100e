"""`reverie feed kafka://`, against librdkafka's mock cluster, which speaks Kafka's protocol on a socket."""

import json
import random
import signal
from pathlib import Path

import pytest
from confluent_kafka import Producer, TopicPartition
from feeds import Live
from otlp import lines, request, span

from reverie.clients.blocks import NetworkOptions
from reverie.clients.feed.input import History
from reverie.clients.feed.messages import message_input
from reverie.clients.feed.options import InputOptions
from reverie.clients.formats.shortening import disguise
from reverie.clients.location import Location, open_substrate
from reverie.clients.sources import kafka, kafka_messages
from reverie.clients.sources.kafka_messages import texts_of

PARTITIONS = 4  # the mock cluster makes a topic with so many
NINE_O_CLOCK_MS = 1_772_442_000_000


class Broker:
    def __init__(self):
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0, "linger.ms": 1})
        [broker] = self._producer.list_topics("events", 30).brokers.values()
        self.url, self.sent = f"kafka://{broker.host}:{broker.port}/events", 0

    def send(self, bodies, partition=None, key=None):
        for body in bodies:
            chosen = self.sent % PARTITIONS if partition is None else partition
            self._producer.produce(
                "events", body, key, partition=chosen, timestamp=NINE_O_CLOCK_MS + self.sent
            )
            self.sent += 1
        assert not self._producer.flush(30)


@pytest.fixture
def broker():
    return Broker()


def word(number):
    """No digits, which would be masked."""
    return "".join("ghjkmnpqrs"[int(digit)] for digit in str(number))


def read(broker, count, bookmark=b""):
    """The next bodies, the bookmark after them, and what was said."""
    source, bodies, said = kafka.KafkaTopic(broker.url, NetworkOptions()), [], []
    for item in source.read(bookmark, said.append):
        if not isinstance(item, float):
            bodies, bookmark = bodies + item.bodies, item.bookmark
        elif len(bodies) >= count:
            source.close()
    return bodies, bookmark, said + source.notes


def first_events(broker):
    source = message_input(broker.url, InputOptions(), {})
    events = next(block.events for block in source.blocks(History(), print) if len(block.events))
    source.close()
    return events


def test_kills_lose_and_repeat_nothing(broker):
    dice, arguments = random.Random(1), (broker.url, "-s", "shop", "--tokens", "lines")
    for _ in range(2):
        broker.send(word(broker.sent) for _ in range(11_000))
        with Live(*arguments) as live:
            live.rows(dice.randrange(1, 3000))
            live.stop(signal.SIGKILL)
    broker.send(["last"])
    with Live(*arguments) as live:
        while live.rows()[0]["token"] != "last":
            pass
        assert live.stop().status == 0
    with open_substrate(Location(), "shop") as substrate:
        assert [each.count for each in substrate.templates()] == [1] * broker.sent


def test_partitions_are_merged_by_time_and_resumed(broker):
    broker.send(first := [word(number).encode() for number in range(500)])
    bodies, bookmark, _ = read(broker, 500)
    assert bodies == first
    broker.send([b"one", None, b"two"], partition=2)
    bodies, _, said = read(broker, 2, bookmark)
    assert (bodies, said) == ([b"one", b"two"], ["Skipped 1 message with no value."])


def test_what_retention_took_is_reported(broker):
    broker.send([b"first"], partition=0)
    _, bookmark, _ = read(broker, 1)
    for _ in range(16):  # the mock cluster keeps 5 MB of each partition
        broker.send([b"x" * 500_000], partition=0)
    bodies, _, said = read(broker, 1, bookmark)
    assert said[0] == f"Gap: offsets 1 to {16 - len(bodies)} of partition 0 were deleted unread."


def test_a_partition_that_appears_is_read_from_its_start(broker, monkeypatch):
    monkeypatch.setattr(kafka, "PARTITIONS_SECONDS", 0.2)
    broker.send([b"old"], partition=0)
    broker.send([b"new"], partition=3)
    source, bodies, said = kafka.KafkaTopic(broker.url, NetworkOptions()), [], []
    # The mock cluster cannot add a partition, so one is hidden at first.
    monkeypatch.setattr(source, "_numbers", lambda *_: [0, 1, 2, 3] if bodies else [0, 1, 2])
    for item in source.read(b"", said.append):
        bodies += [] if isinstance(item, float) else item.bodies
        if len(bodies) == 2:
            source.close()
    assert bodies == [b"old", b"new"] and "1 new partition" in said[0]


def test_json_records_are_a_table_and_a_bad_one_stops_nothing(broker):
    records = [json.dumps({"case": f"c{at // 2}", "activity": "ab"[at % 2]}, indent=1) for at in range(6)]
    broker.send([*records[:4], '{"case": "cut sho', *records[4:]], partition=1)
    with Live(broker.url) as live:
        rows = live.rows(6)
        assert [(row["key"], row["token"]) for row in rows[-2:]] == [("c2", "a"), ("c2", "b")]
        assert "Skipped 1" in live.stop().err


@pytest.mark.parametrize(
    ("topic", "settings", "message"),
    [("missing", "", "no topic 'missing'"), ("events", "sasl.password", "line 1"), ("events", "a=b", '"a"')],
)
def test_a_wrong_topic_or_setting_is_named(broker, feed, topic, settings, message):
    Path("kafka.properties").write_text(settings)
    result = feed(broker.url.replace("events", topic), "--kafka-config", "kafka.properties")
    assert result.status == 1 and message in result.err


@pytest.mark.parametrize("count", [2, 3, 9])
def test_a_topic_that_was_made_again_is_read_from_its_start(count):
    old, new = Broker(), Broker()
    old.send([b"old"] * 4, partition=0)
    new.send(bodies := [word(number).encode() for number in range(count)], partition=0)
    found, _, said = read(new, count, read(old, 4)[1])
    assert found == bodies and "made again" in said[0]


@pytest.mark.parametrize("is_made_again", [False, True])
def test_so_is_one_that_was_made_again_between_two_looks(monkeypatch, is_made_again):
    monkeypatch.setattr(kafka_messages, "QUIET_SECONDS", 0.0)
    old, new = Broker(), Broker()
    old.send([b"old"], partition=0)
    new.send(sent := [b"first" if is_made_again else b"old", b"second"], partition=0)
    source, bodies = kafka.KafkaTopic(old.url, NetworkOptions()), []
    for item in source.read(b"", print):
        if not isinstance(item, float):
            bodies += item.bodies
        elif b"second" in bodies:
            source.close()
        elif new:  # the mock cluster cannot delete a topic, so another takes its place unannounced
            source._consumer.close()
            source._consumer = kafka.KafkaTopic(new.url, NetworkOptions())._consumer
            source._consumer.incremental_assign([TopicPartition("events", 0, 1)])
            source._partitions, kept, new = {0: source._partitions[0]}, new, None
    assert bodies == [b"old"] * is_made_again + sent and kept.sent == 2


def test_offsets_alone_are_a_bookmark(broker):
    broker.send([b"read", b"new"], partition=0)
    assert read(broker, 1, b'{"0": 1}')[::2] == ([b"new"], [])


AVRO = b"\0\0\0\0\x07\x0eorder-7\x08paid\x02"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (b'\0\0\0\0\n{"a": 1}', b'{"a": 1}'),
        (b'{"schema": {"type": "struct"}, "payload": {"a": 1}}', b'{"a": 1}'),
        *(
            (text, text)
            for text in (b"caf\xe9 shut", b"8=FIX.4.2\x0135=D\x01", b"\x1b[31mred", b'{"schema": 1}')
        ),
        *((value, None) for value in (AVRO, AVRO[5:], b"\n\x07order-7\x12\x04paid", b"\x81\xa1a\xa1b")),
        (b"H4d2a46c7-71cb-4cf1-b5bb-b68406d9da6f\x08paid\xa0\x9c\x01", None),
        (b"\n\x0corder placed\x12\x03bob", None),
        (b'{"payload": {"a": 1}, "schema": {}}', b'{"a": 1}'),
    ],
)
def test_a_value_is_unwrapped_or_known_to_be_binary(value, text):
    assert texts_of([value, b"plain"]) == [text, b"plain"]


def test_a_topic_of_avro_is_refused_and_a_stray_message_is_skipped(broker, feed):
    broker.send([AVRO] * 3, partition=0)
    result = feed(broker.url)
    assert result.status == 1 and "Avro" in result.err
    broker.send([b"text"] * 4, partition=0)
    bodies, _, said = read(broker, 4)
    assert bodies == [b"text"] * 4 and said[-1] == "Skipped 3 binary messages."


@pytest.mark.parametrize(
    ("body", "key", "expected"),
    [
        (b'\0\0\0\0\x01{"activity": "paid"}', b'\0\0\0\0\x02"o7"', "o7"),
        (b'{"activity": "paid", "clerk": "ann"}', b"o7", "o7"),
        (b'{"case": "c1", "activity": "paid"}', b"o7", "c1"),
        (b"paid", (7).to_bytes(8), "0000000000000007"),
        (b"paid", b"ann@example.com", disguise("ann@example.com")),
        (b"2026-03-02 09:00:01 paid", b"web1", "events"),
    ],
)
def test_a_messages_key_serves_where_there_is_no_other(broker, body, key, expected):
    broker.send([body], key=key)
    events = first_events(broker)
    assert (list(events.keys), list(events.tokens)) == ([expected], ["paid"])


def test_a_topic_of_otlp_json_gives_each_span(broker):
    broker.send([lines(request("Spans", "web", [span(name, 1, 0, 0, 1) for name in ("pay", "ship")]))])
    events = first_events(broker)
    assert (list(events.tokens), set(events.attributes["service"])) == (["pay", "ship"], {"web"})


def test_a_record_of_a_table_is_quoted_without_its_secrets(broker):
    broker.send([json.dumps({"case": "c1", "activity": "paid", "password": "plumjam"}, indent=1)])
    source = message_input(broker.url, InputOptions(), {})
    block = next(block for block in source.blocks(History(), print) if len(block.events))
    source.close()
    assert (
        block.quote(0, block.events.times[0]).text == '{ "case": "c1", "activity": "paid", "password": *** }'
    )


def test_a_message_is_quoted_by_its_offset_and_time(broker):
    trace = "java.io.IOException: disk 7 is full\n\tat a.B.c(B.java:1)"
    broker.send(["INFO served 1", f"ERROR failed password=plumjam\n{trace}"])
    source, quotes = message_input(broker.url, InputOptions(), {}), []
    for block in source.blocks(History(), print):
        events = block.events
        quotes += [block.quote(events.line_numbers[at], events.times[at]).text for at in range(len(events))]
        if len(quotes) == 2:
            break
    source.close()
    served, failed = sorted(quotes, reverse=True)
    assert served == "INFO served 1" and failed.endswith("disk 7 is full") and "plumjam" not in failed
