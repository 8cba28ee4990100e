"""The manual's examples run, and its links lead somewhere."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reverie.substrate import substrate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def shown_outputs(page):
    """Each `text` block that comes straight after an example is what that example prints."""
    return re.findall(
        r"^```(?:python|sh)\n(?:(?!```).*\n)*```\n\n```text\n((?:(?!```).*\n)*)```", page.read_text(), re.M
    )


def without_timings(text):
    return re.sub(r" in \d+\.\d s$", "", text, flags=re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:python|sh)")], ids=lambda page: page.name
)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, request):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    env = os.environ | {"REVERIE_DATA_DIR": str(tmp_path / "data")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    if "<!-- needs a server -->" in page.read_text():
        env |= request.getfixturevalue("server").env
    printed = ""
    for language, command in ("sh", ["bash", "-euo", "pipefail", "-c"]), ("python", [sys.executable, "-c"]):
        script = "\n".join(blocks(page, language))
        if "grpcurl" in script and not shutil.which("grpcurl"):
            pytest.skip("grpcurl is not installed")
        done = subprocess.run([*command, script], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed += done.stdout
    for output in shown_outputs(page):
        assert without_timings(output) in without_timings(printed)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page_and_ci_runs_its_test_command():
    readme = (ROOT / "README.md").read_text()
    assert all(f"(docs/{page.name})" in readme for page in PAGES[2:])
    (command,) = [line for line in readme.splitlines() if line.endswith("bin/pytest")]
    assert command in (ROOT / ".ci" / "run").read_text()


def test_docstring_examples_run():
    result = doctest.testmod(substrate)
    assert result.attempted and not result.failed
