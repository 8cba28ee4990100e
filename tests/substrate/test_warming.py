"""The first run compiles every kernel, so that no later one has to."""

import subprocess
import sys

UNUSED_KERNELS = """
import gc
from numba.core.dispatcher import Dispatcher
from reverie.substrate import warming

warming.warm_up_share(1)
warming.warm_up()
kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher) and "compile" in vars(each)]
assert len(kernels) > 20
print(*[f"{each.__module__}.{each.__name__}" for each in kernels if not each.signatures])
"""


def test_warming_up_leaves_no_kernel_out():
    assert subprocess.check_output([sys.executable, "-c", UNUSED_KERNELS], text=True).split() == []
