"""The deployment files keep in step with the program."""

import importlib.metadata
import re
from pathlib import Path

import typer

from reverie.clients.cli.main import app

FILES = {
    path.name: re.sub(r"(?m)^\s*#.*", "", path.read_text())
    for path in (Path(__file__).parents[1] / "deploy").rglob("*")
    if path.is_file()
}


def options_of(command):
    return {option for each in typer.main.get_command(app).commands[command].params for option in each.opts}


def test_they_use_only_options_that_exist():
    for file, command in [
        ("compose.yaml", "serve"),
        ("cluster.yaml", "serve"),
        ("reverie.service", "serve"),
        ("reverie-follow@.service", "feed"),
    ]:
        used = set(re.findall(r" (--[a-z-]+)", FILES[file])) - {"--node-manager-port"}  # which is Ray's
        assert used and used <= options_of(command), file


def test_they_name_this_release_and_its_ray():
    version = importlib.metadata.version("reverie-substrate")
    assert f"image: reverie:{version}" in FILES["compose.yaml"]
    assert f"newTag: {version}" in FILES["kustomization.yaml"]
    ray_series = importlib.metadata.version("ray").rpartition(".")[0]
    assert f'rayVersion: "{ray_series}.' in FILES["cluster.yaml"]


def test_none_starts_ray_with_its_network_probes():
    assert not any("ray start" in text for text in FILES.values())
    assert 'ray.io/overwrite-container-cmd: "true"' in FILES["cluster.yaml"]
