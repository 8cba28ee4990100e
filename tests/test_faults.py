"""A short fault run. tests/support/fault_run.py is the long one."""

import fault_run


def test_kills_lose_and_repeat_nothing(tmp_path):
    faults = [
        ("actor", "snapshot", False),
        ("scheduler", "dream", True),
        ("server", "write", True),
    ]
    assert fault_run.run(tmp_path, faults, seed=0) == {"actor": 1, "scheduler": 1, "server": 1}
