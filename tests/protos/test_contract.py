import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reverie.protos import convert, errors, limits, status
from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import decode_batch, encode_batch
from reverie.protos.scores import decode_scores, encode_scores
from reverie.substrate import END, Events, InvalidInput, Prediction, ReverieError, Scores
from reverie.substrate import errors as substrate_errors
from reverie.substrate import limits as substrate_limits
from reverie.substrate.batch import Batch
from reverie.substrate.storage import errors as storage_errors
from reverie.substrate.storage import limits as storage_limits

ROOT = Path(__file__).parents[2]


def test_the_stubs_are_current(tmp_path):
    pytest.importorskip("mypy_protobuf", reason="the stub generators are development tools")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([ROOT / "protos/generate", tmp_path], env=os.environ | {"PATH": path}, check=True)
    fresh = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert fresh == {file.name: file.read_text() for file in ROOT.glob("protos/*_pb2*")}


def test_the_gateway_can_route_every_request_by_its_first_field():
    methods = pb.DESCRIPTOR.services_by_name["SubstrateService"].methods
    assert [m.name for m in methods if m.input_type.fields_by_number[1].name != "substrate"] == [
        "ListSubstrates"
    ]


def test_every_error_keeps_its_type_on_the_wire_and_is_in_the_manual():
    kinds = {
        kind
        for module in (errors, substrate_errors, storage_errors)
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, ReverieError)
    }
    manual = (ROOT / "docs/grpc.md").read_text()
    for kind in kinds:
        sent = status.to_status(kind("why \udc80" + "é" * 10_000))

        class Failure:
            def trailing_metadata(self, sent=sent):
                return sent.trailing_metadata

        received = status.stated_error(Failure())
        assert type(received) is kind
        assert str(received).startswith("why") and len(str(received).encode()) <= 1000
        assert f"| `{kind.reason}` | `{sent.code.name}` |" in manual


def across_the_wire(message):
    return type(message).FromString(message.SerializeToString())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.text(max_size=3) | st.just(END) | st.just("END"), st.text(max_size=2))),
    st.sampled_from([1, 50]),
)
def test_a_batch_crosses_the_wire_unchanged(events, repeats):
    tokens, keys = [token for token, _ in events] * repeats, [key for _, key in events] * repeats
    lines = [2**40 + n for n in range(len(tokens))]
    sent = Batch(Events.of(tokens, keys, "a.log", lines), learn=False)
    batch = decode_batch(across_the_wire(encode_batch("s", sent)))
    assert list(batch.events.tokens) == tokens
    assert (batch.learn, batch.events.source) == (False, "a.log")
    if tokens:
        assert (list(batch.events.keys), list(batch.events.lines)) == (keys, lines)


@pytest.mark.parametrize("count", [0, 1, 33, 128, 20_000])
@pytest.mark.parametrize("is_plain", [False, True])
def test_scores_cross_the_wire_unchanged_and_any_protobuf_reads_them(count, is_plain):
    rng, scores = np.random.default_rng(count), Scores.unknown(count, forecast=not is_plain)
    for name, column in scores.columns().items():
        if not (is_plain and name.startswith("key")):
            column[:] = rng.integers(2 if column.dtype == bool else 200, size=column.shape)
    predictions = [[Prediction(END, 0.5), Prediction("", 0.25)]] * min(count, 40)
    frame = encode_scores(replace(scores, predictions=predictions), next_offset=7)
    (received, rest), message = decode_scores(frame), pb.ObserveResponse.FromString(frame)
    for name, column in scores.columns().items():
        np.testing.assert_array_equal(getattr(received, name), column, strict=True)
        is_left_out = is_plain and name.startswith("key")
        assert list(getattr(message, name)) == ([] if is_left_out else column.ravel().tolist())
    assert received.predictions == predictions and received.surprise.flags.writeable
    assert rest.next_offset == message.next_offset == 7
    for name, column in decode_scores(message.SerializeToString())[0].columns().items():
        np.testing.assert_array_equal(column, getattr(scores, name), strict=True)


def test_options_stay_exact():
    options = {"seed": 2**63 - 1, "budget": 1e-4, "on": True, "cells": np.int64(3)}
    assert convert.decode_options(convert.encode_options(options)) == options
    with pytest.raises(InvalidInput, match="JSON"):
        convert.decode_options({"memory_mb": "lots"})


def test_the_manual_states_the_limits_that_hold():
    table = (ROOT / "docs/operation.md").read_text().partition("## Limits")[2]
    stated = Counter(int(figure.replace(",", "")) for figure in re.findall(r"\| ([\d,]+) \|", table))
    held = Counter(
        value
        for module in (substrate_limits, storage_limits, limits)
        for name, value in vars(module).items()
        if name.startswith(("MAX_", "HELD_")) and name != "MAX_RECORD_BYTES"  # which is the file format's
    )
    assert not held - stated
