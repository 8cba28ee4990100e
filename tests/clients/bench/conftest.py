import json

import pytest

from reverie.clients.cli.main import run


@pytest.fixture
def bench(capsys):
    def bench(arguments, *more):
        status = run(["bench", "--workers", "0", *arguments.split(), *map(str, more)])
        return status, *capsys.readouterr()

    return bench


@pytest.fixture
def means(bench):
    """Each variant's mean of each measure, from one seed."""

    def means(arguments, *more):
        status, out, err = bench(f"--seeds 1 --json {arguments}", *more)
        assert status == 0, err
        return {(row["variant"], row["measure"]): row["mean"] for row in json.loads(out)["summary"]}

    return means
