"""`kafka://BROKER:PORT/TOPIC`: all of a topic's partitions, merged by time. The offsets are its bookmark."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reverie.clients.blocks import Messages, MessageSource, NetworkOptions, Notify, counted
from reverie.clients.sources.partitions import Due, Held, Partition, take_due
from reverie.substrate.errors import InvalidInput, NotFound, ReverieError

try:
    import confluent_kafka as kafka
except ImportError:
    raise InvalidInput("Kafka needs the `kafka` extra: pip install '.[kafka]' in Reverie's folder") from None

BATCH_MESSAGES = 10_000  # a commit takes them all, or none
PARTITIONS_SECONDS = 5.0  # between looks for new partitions
_MOST_HELD = 5 * BATCH_MESSAGES  # of a partition that is ahead of the others
_POLL_SECONDS, _ASK_SECONDS = 0.1, 10.0
# Offsets live in the substrate, so the broker keeps none, and a gap must be an error that we can report.
_OURS = {"enable.auto.commit": False, "enable.partition.eof": True, "auto.offset.reset": "error"}
_DEFAULTS = {"group.id": "reverie", "fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10, "log_level": 0}


class KafkaTopic(MessageSource):
    def __init__(self, url: str, options: NetworkOptions) -> None:
        brokers, _, self._topic = url.partition("://")[2].partition("/")
        if not (brokers and self._topic) or "@" in brokers:
            raise InvalidInput(
                "write kafka://HOST:PORT/TOPIC, and put any password in the --kafka-config file"
            )
        self.name = f"kafka://{brokers}/{self._topic}"
        self._settings = (
            _DEFAULTS | _read_settings(options.kafka_config) | _OURS | {"bootstrap.servers": brokers}
        )
        self._problem, self._said, self._empty, self._lost, self._closed = "", "", 0, 0, False
        self._partitions: dict[int, Partition] = {}
        try:
            self._consumer = kafka.Consumer(self._settings | {"error_cb": self._note_problem})
            metadata = self._consumer.list_topics(timeout=_ASK_SECONDS)
        except kafka.KafkaException as error:
            if hasattr(self, "_consumer"):
                self._consumer.poll(0)  # which tells the cause
            raise ReverieError(f"cannot use {self.name}: {self._problem or error.args[0].str()}") from None
        if self._topic not in metadata.topics:
            raise NotFound(f"there is no topic {self._topic!r} at {brokers}, or it may not be read")
        self.identity = f"kafka {metadata.cluster_id or brokers} {self._topic}"

    def _note_problem(self, error: Any) -> None:
        if error.code() != kafka.KafkaError._ALL_BROKERS_DOWN:
            self._problem = error.str()

    def _numbers(self, seconds: float = _ASK_SECONDS) -> list[int]:
        return sorted(self._consumer.list_topics(self._topic, seconds).topics[self._topic].partitions)

    def sample(self) -> bytes:
        """An empty topic is taken for a log."""
        self._consumer.assign(
            [kafka.TopicPartition(self._topic, each, kafka.OFFSET_BEGINNING) for each in self._numbers()]
        )
        bodies, ended, deadline = list[bytes](), 0, time.monotonic() + _ASK_SECONDS
        while not bodies and ended < len(self._consumer.assignment()) and time.monotonic() < deadline:
            messages = self._consumer.consume(20, _POLL_SECONDS)
            ended += sum(bool(message.error()) for message in messages)
            bodies = [
                b" ".join(body.splitlines())
                for message in messages
                if not message.error() and (body := message.value())
            ]
        self._consumer.unassign()
        return b"".join(body + b"\n" for body in bodies)

    def read(self, bookmark: bytes, notify: Notify) -> Iterator[Messages | float]:
        self._notify = notify
        stored = {int(number): offset for number, offset in json.loads(bookmark or "{}").items()}
        looked_at = -PARTITIONS_SECONDS
        while not self._closed:
            asked_at = time.monotonic()
            if asked_at - looked_at >= PARTITIONS_SECONDS:
                self._add_partitions(stored)
                looked_at = time.monotonic()
            self._hold(self._consumer.consume(BATCH_MESSAGES, _POLL_SECONDS))
            while due := take_due(self._partitions, BATCH_MESSAGES):
                yield self._messages(due, stored)
            self._pause_the_fullest()
            if self._problem != self._said:
                self._said = self._problem
                notify(f"{self.name}: {self._problem}" if self._problem else f"{self.name} answers again.")
            if not self._problem and all(each.at_end for each in self._partitions.values()):
                yield asked_at
        self._consumer.close()

    def _add_partitions(self, stored: dict[int, int]) -> None:
        try:
            numbers = self._numbers(1 if self._partitions else _ASK_SECONDS)
        except kafka.KafkaException as error:
            self._problem = self._problem or error.args[0].str()
            return
        self._problem, new = "", [number for number in numbers if number not in self._partitions]
        if new and self._partitions:
            self._notify(f"{self.name} has {counted(len(new), 'new partition')}.")
        for number in new:
            self._partitions[number] = Partition(stored.get(number, kafka.OFFSET_BEGINNING))
            self._assign(number, self._partitions[number].offset)

    def _assign(self, number: int, offset: int) -> None:
        self._consumer.incremental_assign([kafka.TopicPartition(self._topic, number, offset)])

    def _hold(self, messages: list[Any]) -> None:
        arrived = defaultdict(list)
        for message in messages:
            if (error := message.error()) is None:
                arrived[message.partition()].append(
                    (message.timestamp()[1], message.offset(), message.value())
                )
                self._partitions[message.partition()].at_end = False
            elif error.code() == kafka.KafkaError._PARTITION_EOF:
                self._partitions[message.partition()].at_end = True
            elif error.code() == kafka.KafkaError._AUTO_OFFSET_RESET:
                self._skip_gap(message.partition(), arrived[message.partition()])
            else:
                self._problem = error.str()
        for number, new in arrived.items():
            partition = self._partitions[number]
            partition.held += new
            partition.heard_at = time.monotonic()

    def _skip_gap(self, number: int, arrived: list[Held]) -> None:
        partition, name = self._partitions[number], kafka.TopicPartition(self._topic, number)
        wanted = held[-1][1] + 1 if (held := arrived or partition.held) else partition.offset
        first, end = self._consumer.get_watermark_offsets(name, _ASK_SECONDS)
        if wanted > end:
            self._notify(f"Partition {number} ends before offset {wanted:,}, so it is read from its start.")
        elif 0 <= wanted < first:
            self._lost += first - wanted
            self._notify(
                f"Gap: offsets {wanted:,} to {first - 1:,} of partition {number} were deleted unread."
            )
        self._consumer.incremental_unassign([name])
        self._assign(number, wanted if first <= wanted <= end else first)

    def _pause_the_fullest(self) -> None:
        for number, partition in self._partitions.items():
            is_full = len(partition.held) > (BATCH_MESSAGES if partition.is_paused else _MOST_HELD)
            if partition.is_paused != is_full:
                change = self._consumer.pause if is_full else self._consumer.resume
                change([kafka.TopicPartition(self._topic, number)])
                partition.is_paused = is_full

    def _messages(self, due: list[Due], stored: dict[int, int]) -> Messages:
        stored |= {number: each.offset for number, each in self._partitions.items() if each.offset >= 0}
        filled = [message for message in due if message[3]]
        self._empty += len(due) - len(filled)
        names = {number: f"{self._topic}/{number}" for number in self._partitions}
        return Messages(
            [body for _, _, _, body in filled],
            [self._topic] * len(filled),
            [sent / 1000 if sent > 0 else math.nan for _, sent, _, _ in filled],
            places=([names[number] for number, _, _, _ in filled], [offset for _, _, offset, _ in filled]),
            prefers_body_times=True,
            bookmark=json.dumps(stored).encode(),
        )

    @property
    def notes(self) -> list[str]:
        notes = {
            f"Skipped {counted(self._empty, 'message')} with no value.": self._empty,
            f"Retention took {counted(self._lost, 'message')} unread.": self._lost,
        }
        return [note for note, count in notes.items() if count]

    def close(self) -> None:
        self._closed = True


def _read_settings(path: Path | None) -> dict[str, Any]:
    """librdkafka's properties, as `name=value` lines."""
    settings = {}
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines() if path else (), 1):
        name, equals, value = (part.strip() for part in line.partition("="))
        if name and not name.startswith("#"):
            if not equals:
                raise InvalidInput(f"line {number} of {path} is not name=value")
            settings[name] = value
    return settings
