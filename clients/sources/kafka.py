"""`kafka://BROKER:PORT/TOPIC`: all of a topic's partitions, merged by time. The offsets are its bookmark."""

import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reverie.clients.blocks import Messages, MessageSource, NetworkOptions, Notify, counted
from reverie.clients.sources.kafka_messages import Held, Partition, checksum, key_text, take_due, texts_of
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
_OF_OFFSETS = kafka.KafkaError._PARTITION_EOF, kafka.KafkaError._AUTO_OFFSET_RESET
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
        self._problem, self._said, self._closed = "", "", False
        self._empty = self._binary = self._lost = 0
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
        values, ended, deadline = list[bytes](), 0, time.monotonic() + _ASK_SECONDS
        while not values and ended < len(self._consumer.assignment()) and time.monotonic() < deadline:
            messages = self._consumer.consume(20, _POLL_SECONDS)
            ended += sum(bool(message.error()) for message in messages)
            values = [value for message in messages if not message.error() and (value := message.value())]
        self._consumer.unassign()
        return b"".join(b" ".join(body.splitlines()) + b"\n" for body in texts_of(values) if body)

    def read(self, bookmark: bytes, notify: Notify) -> Iterator[Messages | float]:
        self._notify, stored = notify, json.loads(bookmark or "{}")
        self._has_had_text, looked_at = bool(stored), -PARTITIONS_SECONDS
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

    def _add_partitions(self, stored: dict[str, Any]) -> None:
        try:
            numbers = self._numbers(1 if self._partitions else _ASK_SECONDS)
        except kafka.KafkaException as error:
            self._problem = self._problem or error.args[0].str()
            return
        if not numbers:
            self._problem = "the topic is gone"
            return
        if self._problem:  # it may have been made again meanwhile
            self._check_all()
        self._problem, new = "", [number for number in numbers if number not in self._partitions]
        if new and self._partitions:
            self._notify(f"{self.name} has {counted(len(new), 'new partition')}.")
        for number in self._partitions.keys() - numbers:
            self._consumer.incremental_unassign([kafka.TopicPartition(self._topic, number)])
            del self._partitions[number]
        for number in new:
            offset = stored.get(str(number), kafka.OFFSET_BEGINNING)
            self._read_from(number, offset, stored.get(f"{number} last"))

    def _read_from(self, number: int, offset: int, last: int | None = None) -> None:
        """With `last`, it starts one message earlier, to see that it is still that one."""
        if old := self._partitions.get(number):
            name = kafka.TopicPartition(self._topic, number)
            if old.is_paused:
                self._consumer.resume([name])
            self._consumer.incremental_unassign([name])
        self._partitions[number] = Partition(offset, last, is_checked=last is None)
        start = offset if last is None else offset - 1
        self._consumer.incremental_assign([kafka.TopicPartition(self._topic, number, start)])

    def _check_all(self) -> None:
        for number, each in list(self._partitions.items()):
            if each.is_checked:
                self._read_from(number, each.offset, each.last)

    def _hold(self, messages: list[Any]) -> None:
        # What comes for a partition after it has been started again goes to its old self, and so is dropped.
        partitions, now = self._partitions.copy(), time.monotonic()
        flowing: dict[int, list[Held]] = {}  # the partitions whose further messages need no checks
        for message in messages:
            error, number = message.error(), message.partition()
            if error is None:
                held = number, message.timestamp()[1], message.offset(), message.value(), message.key()
                if number in flowing:
                    flowing[number].append(held)
                    continue
            flowing.pop(number, None)
            if (partition := partitions.get(number)) and error is None:
                if partition.was_quiet(now):  # the topic may have been made again meanwhile
                    self._read_from(number, partition.offset, partition.last)
                if partition.is_checked or self._is_new(number, partition, held):
                    partition.held.append(held)
                partition.at_end, partition.heard_at, flowing[number] = False, now, partition.held
            elif error and error.code() not in _OF_OFFSETS:
                self._problem = error.str()
            elif partition and partition is self._partitions[number]:
                if error.code() == kafka.KafkaError._AUTO_OFFSET_RESET:
                    self._skip_gap(number, partition)
                elif not partition.is_checked and message.offset() < partition.offset:
                    self._begin_again(number)
                else:
                    partition.at_end = True

    def _is_new(self, number: int, partition: Partition, first: Held) -> bool:
        """Compaction may have taken the message that was to be checked."""
        partition.is_checked = True
        if first[2] < partition.offset and checksum(first) != partition.last:
            self._begin_again(number)
        return first[2] >= partition.offset

    def _begin_again(self, number: int) -> None:
        self._notify(
            f"Partition {number} no longer has the message that was read last, as when a topic is made "
            "again, so it is read from its start."
        )
        self._check_all()
        self._read_from(number, kafka.OFFSET_BEGINNING)

    def _skip_gap(self, number: int, partition: Partition) -> None:
        """The offset that it asked for was before the first, or past the last."""
        first, _ = self._consumer.get_watermark_offsets(
            kafka.TopicPartition(self._topic, number), _ASK_SECONDS
        )
        held = partition.held
        wanted = held[-1][2] + 1 if held else partition.offset
        if wanted > first or (wanted == first and partition.is_checked):
            self._begin_again(number)
            return
        if 0 <= wanted < first:
            self._lost += first - wanted
            self._notify(
                f"Gap: offsets {wanted:,} to {first - 1:,} of partition {number} were deleted unread."
            )
        self._read_from(number, first)
        if held:
            self._partitions[number] = partition

    def _pause_the_fullest(self) -> None:
        for number, partition in self._partitions.items():
            is_full = len(partition.held) > (BATCH_MESSAGES if partition.is_paused else _MOST_HELD)
            if partition.is_paused != is_full:
                change = self._consumer.pause if is_full else self._consumer.resume
                change([kafka.TopicPartition(self._topic, number)])
                partition.is_paused = is_full

    def _messages(self, due: list[Held], stored: dict[str, Any]) -> Messages:
        for number, each in self._partitions.items():
            stored |= {str(number): each.offset, f"{number} last": each.last}
        filled = [message for message in due if message[3]]
        self._empty += len(due) - len(filled)
        bodies = texts_of([message[3] for message in filled])
        if None in bodies:
            self._skip_binary(
                [message[3] for message, body in zip(filled, bodies, strict=True) if body is None],
                len(filled),
            )
            filled = [message for message, body in zip(filled, bodies, strict=True) if body is not None]
        self._has_had_text |= bool(filled)
        names = {number: f"{self._topic}/{number}" for number in self._partitions}
        keys = [message[4] for message in filled]
        texts = {key: key_text(key) for key in set(keys)}
        return Messages(
            [body for body in bodies if body is not None],
            [self._topic] * len(filled),
            [message[1] / 1000 if message[1] > 0 else math.nan for message in filled],
            places=([names[message[0]] for message in filled], [message[2] for message in filled]),
            prefers_body_times=True,
            bookmark=json.dumps(stored).encode(),
            keys=list(map(texts.__getitem__, keys)) if any(texts) else None,
        )

    def _skip_binary(self, values: list[bytes], among: int) -> None:
        """A topic of them is refused before any offset moves, so that nothing is lost."""
        kind = "Avro or Protobuf from a Schema Registry" if values[0][:1] == b"\0" else "Avro or Protobuf"
        if not self._has_had_text and 2 * len(values) > among:
            raise InvalidInput(
                f"{self.name} holds binary messages, such as {kind}: only text and JSON can be read"
            )
        if not self._binary:
            self._notify(f"{self.name} has binary messages, such as {kind}. They are skipped.")
        self._binary += len(values)

    @property
    def notes(self) -> list[str]:
        notes = {
            f"Skipped {counted(self._empty, 'message')} with no value.": self._empty,
            f"Skipped {counted(self._binary, 'binary message')}.": self._binary,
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
