"""pyarrow imports pandas whenever it is installed, which takes a second: longer than most feeds."""

import sys


class _Absent:
    """A None in `sys.modules` will not do, because pyarrow's compiled import takes it for the module."""

    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this process does without pandas", name=name)


def do_without_pandas() -> None:
    """Only for a process that runs no one else's code."""
    sys.meta_path.insert(0, _Absent())
