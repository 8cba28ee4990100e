"""Snapshots and restores stream, so they need little memory beside the substrate's own."""

import subprocess
import sys
from pathlib import Path

import pytest

MEMORY_MB = 96
PEAK_MB = f"""
import sys, time, numpy
from pathlib import Path
from reverie.substrate import Column, warm_up
from reverie.substrate.storage.directory import DataDirectory

def peak_mb():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

warm_up()
Path("/proc/self/clear_refs").write_text("5")
before, directory = peak_mb(), DataDirectory(sys.argv[1], time.monotonic)
if "s" in directory:
    stats = directory.open("s").stats()
else:
    with directory.create("s", memory_mb={MEMORY_MB}) as stored:
        rng, words = numpy.random.default_rng(0), [str(number) for number in range(500)]
        for _ in range(300):
            stored.observe(Column(words, rng.integers(0, 500, 4096, numpy.int32)), writer="w")
        stats = stored.stats()
assert stats.cells > 0.9 * stats.cell_capacity
print(peak_mb() - before)
"""


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux's peak memory counter")
def test_a_full_substrate_is_snapshotted_and_restored_within_its_cap(tmp_path):
    filling, restoring = (
        float(subprocess.check_output([sys.executable, "-c", PEAK_MB, tmp_path])) for _ in "ab"
    )
    assert 0.5 * MEMORY_MB < filling < 1.25 * MEMORY_MB
    assert 0.5 * MEMORY_MB < restoring < 1.25 * MEMORY_MB
