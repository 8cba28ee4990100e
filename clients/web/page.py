"""Writes self-contained HTML pages: no script, and nothing fetched."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from reverie.clients.output import output_file

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent.parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: str | Path, template: str, **values: Any) -> None:
    """Fills a template, named from `clients/`, that extends "web/page.html.jinja"."""
    with output_file(path) as file:
        file.write(TEMPLATES.get_template(template).render(values).encode(errors="replace"))
