"""A short fault run. tests/support/fault_run.py is the long one."""

import fault_run


def test_kills_lose_and_repeat_nothing(tmp_path):
    faults = [
        ("actor", "snapshot", False),
        ("hung actor", "dream", True),
        ("scheduler", "dream", True),
        ("server", "write", True),
    ]
    assert fault_run.run(tmp_path, faults, seed=0) == {victim: 1 for victim, _, _ in faults}
