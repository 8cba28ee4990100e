"""The first run compiles every kernel, so that no later one has to."""

import os
import subprocess
import sys

UNUSED_KERNELS = """
import gc
from importlib import import_module
from pkgutil import walk_packages
from numba.core.dispatcher import Dispatcher
from reverie.clients import feed, formats, sinks, sources, transforms
from reverie import substrate
from reverie.clients.feed import warming

for package in substrate, feed, formats, sinks, sources, transforms:
    for module in walk_packages(package.__path__, f"{package.__name__}."):
        import_module(module.name)
substrate.warming.warm_up_share(1)
substrate.warm_up()
warming.warm_up()
kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher) and "compile" in vars(each)]
assert len(kernels) > 20
print(*[f"{each.__module__}.{each.__name__}" for each in kernels if not each.signatures])
"""

ANOTHER_NUMBA = """
import sys, numba
numba.__version__ = "0.99.0"
from reverie.substrate import pack
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import read

print(pack(["a", "b", "a"]).indexes, read(["a token of some length"], "token").hashes, Stream(4).token_ids)
print("reverie.substrate.compiler.pipeline" in sys.modules)
"""


def printed_by(program, **variables):
    return subprocess.check_output([sys.executable, "-c", program], text=True, env=os.environ | variables)


def test_warming_up_leaves_no_kernel_out():
    assert printed_by(UNUSED_KERNELS).split() == []


def test_an_untested_numba_compiles_kernels_in_its_own_way_to_the_same_results(tmp_path):
    theirs = printed_by(ANOTHER_NUMBA, NUMBA_CACHE_DIR=str(tmp_path)).splitlines()
    ours = printed_by(ANOTHER_NUMBA.replace('numba.__version__ = "0.99.0"', "")).splitlines()
    assert (theirs[0], theirs[1], ours[1]) == (ours[0], "False", "True")
    assert any(tmp_path.rglob("*.nbi"))
