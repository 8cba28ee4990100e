"""All that a stored substrate knows, and how each kind of journal entry changes it."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reverie.substrate import Substrate
from reverie.substrate.batch import Batch
from reverie.substrate.mentions import Mentions
from reverie.substrate.results import Scores
from reverie.substrate.snapshot import ENGINE_VERSION, Columns
from reverie.substrate.storage.codec import batch_records, decode_batch
from reverie.substrate.storage.database import decoding
from reverie.substrate.storage.files import Draft, StoredFile, open_file
from reverie.substrate.storage.limits import HELD_BYTES, HELD_EXCITES, PREDICTION_BYTES
from reverie.substrate.storage.migrations import FORMAT_VERSION
from reverie.substrate.storage.records import Fields, Record, encode, natural, typed
from reverie.substrate.storage.timeouts import EarlyEnds
from reverie.substrate.storage.tokeniser import changes_tokens
from reverie.substrate.storage.writers import Writers


def entry(kind: str, **fields: Any) -> Record:
    return encode({"kind": kind, "engine": ENGINE_VERSION, **fields})


def batch_entries(batch: Batch, tokens_after: int) -> Iterator[Record]:
    return batch_records(batch, {"kind": "observe", "engine": ENGINE_VERSION, "total": tokens_after})


class State:
    """A live call and its replay go through the same methods, so they cannot differ."""

    def __init__(self, substrate: Substrate, dreams: bool = True) -> None:
        self.use(substrate)
        self.dreams = dreams
        self.life = _new_life()
        self.caller_keeps_time = False  # one has called `advance` or `pause`, so the host must not
        self.is_migrated = False  # its file is in an earlier format
        self.writers = Writers()
        self.tokeniser: dict[str, str] | None = None
        self.excites: dict[str, int] = {}  # ticks used, by request id, oldest first
        self.early_ends = EarlyEnds()
        self.owes_erasure = False  # the file still holds keys that were forgotten

    def use(self, substrate: Substrate) -> None:
        self.substrate = substrate
        self._ends_keys = bool(substrate.options["key_timeout_seconds"])

    def observe(self, batch: Batch) -> Scores:
        substrate = self.substrate
        scores = self.early_ends.observe(substrate, batch) if self._ends_keys else substrate.apply(batch)
        if batch.writer is not None:
            self.writers.advance(batch.writer, batch.offset or 0, batch.bookmark, scores)
        for name, bookmark in (batch.other_bookmarks or {}).items():
            self.writers.set_bookmark(name, bookmark)
        return scores

    def excite(self, ticks: int, request_id: str | None) -> int:
        used = self.substrate.excite(ticks)
        if request_id is not None:
            self.excites[request_id] = used
            if len(self.excites) > HELD_EXCITES:
                del self.excites[next(iter(self.excites))]
        return used

    def advance(self, time: float, by_caller: bool) -> None:
        self.substrate.advance(time)
        self.caller_keeps_time |= by_caller

    def pause(self, sources: list[str], lost: bool) -> None:
        self.substrate.pause(sources, lost)
        self.caller_keeps_time = True

    def use_tokeniser(self, settings: dict[str, str]) -> None:
        if changes_tokens(self.tokeniser, settings):
            self.substrate.start_afresh()
        self.tokeniser = settings

    def forget(self, keys: list[str]) -> None:
        self.substrate.forget(keys)
        self.writers.forget(Mentions(keys))
        self.owes_erasure = True

    def write(self, draft: Draft) -> None:
        substrate = self.substrate
        host = {
            "preset": substrate.preset,
            "options": substrate.options,
            "tokens": substrate.tokens,
            "dreams": self.dreams,
            "tokeniser": self.tokeniser,
            "excites": self.excites,
            "life": self.life,
            "caller_keeps_time": self.caller_keeps_time,
        }
        draft.add_snapshot(substrate.snapshot(), host, self.writers.dump())

    @staticmethod
    def read(path: Path, **overrides: Any) -> "State":
        """Restores the snapshot and replays the journal. The file is not changed."""
        with open_file(path) as contents:
            contents.check_journal()
            return State.of(contents, **overrides)

    @staticmethod
    def of(contents: StoredFile, /, **overrides: Any) -> "State":
        state = State(Substrate.restore(contents.snapshot(), **overrides))
        state.is_migrated = contents.version < FORMAT_VERSION
        with decoding(contents.path):
            state._load_host(contents)
            for fields, arrays in contents.journal():
                state._replay(fields, arrays)
        state.early_ends.take()  # they belong to an earlier run
        return state

    @staticmethod
    def imported(path: Path, **overrides: Any) -> "State":
        """What a file holds, as a new life: a reader's place among the old alerts means nothing here."""
        state = State.read(path, **overrides)
        state.life, state.is_migrated = _new_life(), False
        return state

    def _load_host(self, contents: StoredFile) -> None:
        if (host := contents.host) is None:
            return
        self.dreams = typed(host["dreams"], bool)
        self.life = natural(host.get("life", 1))
        self.caller_keeps_time = typed(host.get("caller_keeps_time", False), bool)
        self.tokeniser = None if host["tokeniser"] is None else _settings(host["tokeniser"])
        self.excites = {request: natural(used) for request, used in typed(host["excites"], dict).items()}
        self.writers.load(contents.read("writers"))

    def _replay(self, fields: Fields, arrays: Columns) -> None:
        same_engine = fields["engine"] == ENGINE_VERSION
        match fields["kind"]:
            case "observe":
                self.observe(_without_needless_predictions(decode_batch(fields, arrays)))
            case "excite":
                request = None if fields["request"] is None else typed(fields["request"], str)
                self.excite(natural(fields["ticks"]) if same_engine else 0, request)
            case "accept":
                # Another engine may number its alerts differently, or not raise this one at all.
                after = natural(fields["id"]) - 1 if same_engine else 0
                for alert in self.substrate.alerts(after):
                    if [alert.kind, alert.position] == fields["alert"]:
                        self.substrate.accept(alert.id)
                        break
            case "accept_incident" | "undo_accept" as verb:
                for incident in self.substrate.incidents():
                    if [incident.id, incident.first_position] == fields["incident"]:
                        getattr(self.substrate, verb)(incident.id)
            case "quote":
                self.substrate.quote(typed(fields["lines"], list))
            case "advance":
                self.advance(typed(fields["time"], float), typed(fields["by_caller"], bool))
            case "pause":
                self.pause(typed(fields["sources"], list), typed(fields["lost"], bool))
            case "forget":
                self.forget(typed(fields["keys"], list))
            case "tokeniser":
                self.use_tokeniser(_settings(fields["settings"]))
            case kind:
                raise ValueError(f"its journal has an entry of unknown kind {kind!r}")


def _new_life() -> int:
    """Tells a substrate from any other that had its name. A JSON number can hold it."""
    return 1 + secrets.randbits(52)


def _without_needless_predictions(batch: Batch) -> Batch:
    """A replay predicts only what can be held for a writer, which also bounds what a forged file costs."""
    if not batch.writer or len(batch) * batch.top_k * PREDICTION_BYTES > HELD_BYTES:
        batch.top_k = 0
    return batch


def _settings(stored: Any) -> dict[str, str]:
    return {name: typed(value, str) for name, value in typed(stored, dict).items()}
