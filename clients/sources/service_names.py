"""The service that a file belongs to: its path, without the parts that name one instance.

The name depends on the absolute path alone, so it is the same in every run and beside any other files.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reverie.clients.blocks import or_else
from reverie.clients.sources.reader import storable
from reverie.substrate import Events, InvalidInput
from reverie.substrate.limits import MAX_ATTRIBUTES
from reverie.substrate.meanings import SERVICE
from reverie.substrate.stream.texts import Texts

_MAX_NAME_CHARACTERS = 200

# kubelet's two layouts, under any root.
_IN_PODS = re.compile(
    r"/(?P<space>[a-z\d-]+)_(?P<pod>[a-z\d.-]+)_[a-z-]*\d[a-z\d-]*/(?P<container>[a-z\d-]+)/\d+\.log[^/]*$"
)
_IN_CONTAINERS = re.compile(
    r"/(?P<pod>[a-z\d.-]+)_(?P<space>[a-z\d-]+)_(?P<container>[a-z\d-]+)-[\da-f]{12,}\.log[^/]*$"
)
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # what Kubernetes draws the endings of names from
_WORDS = "https|httpd|smtpd|dhcpd|snmpd|tftpd|pgsql|mssql"  # that only look so
_POD_ENDING = re.compile(
    rf"""-(?:
        (?=\d*[a-f])(?=[a-f]*\d)[\da-f]{{6,10}}-[a-z\d]{{5}}  # a Deployment's
        | (?:{_RANDOM}{{6,10}}-|\d+-)?(?!{_WORDS}){_RANDOM}{{5}}  # also a Job's or a DaemonSet's
        | (?=[a-z]*\d)(?=\d*[a-z]){_RANDOM}{{6,15}}  # of a name that was cut to fit
    )(?![a-z\d]|-{_RANDOM}{{5}}\b)""",
    re.VERBOSE,
)
_INSTANCE = re.compile(
    r"""(?:^|[ ._-]+)(?:
        [\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}  # a UUID
        | [\da-f]*:[\da-f]*:[\da-f:]+  # an IPv6 address, or a time of day
        | (?:i-)?(?=[a-f]*\d)[\da-f]{7,}  # the id of a container or a machine
        | (?:ip-)?\d+(?:T\d+)?[a-cZ]?  # an ordinal, a zone, or a part of an address or a date
    )(?=$|[ ._-])
    | (?<=[a-z]{2})(?<!\bec)\d+[a-c]?(?=$|[ ._-])  # a host's number or zone, as in web01 and use1a""",
    re.VERBOSE | re.IGNORECASE,
)
_FILE_ENDING = re.compile(
    r"(?:\.(?:log|txt|out|(?:nd)?jsonl?|[ct]sv|parquet|xlsx|gz|xz|bz2|zst|old))+$", re.I
)
# Where logs are kept says nothing of whose they are.
_PLACE = re.compile(
    r"var|logs?|lib|tmp|srv|opt|usr|local|mnt|home|data|hosts?|nodes?|pods?|containers?|instances?|replicas?"
    r"|current|latest|releases|shared|storage|archived?|old|rotated|",
    re.IGNORECASE,
)
# Many applications have a folder of such a name, so the one above it is needed too.
_ROLE = re.compile(
    r"app|api|web|www|server|service|worker|backend|frontend|proxy|db|cron|jobs?|run|out|output|build|target"
    r"|prod|production|staging|dev|test|nginx|apache|httpd|tomcat|gunicorn|uwsgi|php|supervisor"
    r"|mysql|postgres|postgresql|redis",
    re.IGNORECASE,
)


class FileService(NamedTuple):
    name: str
    overrides: bool = False  # the user gave it, so it also replaces a record's own

    def given_to(self, events: Events) -> Events:
        """The events, with this service on those that name none."""
        own, count = events.attributes.get(SERVICE), len(events)
        column = Texts.repeat(self.name, "value", count)
        if isinstance(own, Texts) and not self.overrides:
            column = or_else(own, column) if own.ends.any() else own
        others = [each for each in events.attributes.items() if each[0] != SERVICE][: MAX_ATTRIBUTES - 1]
        return replace(events, attributes=dict(sorted([*others, (SERVICE, column)])))


class ServiceRule:
    """One `--service NAME=GLOB`. The glob may fit the end of a file's path, or be a folder above it."""

    def __init__(self, text: str) -> None:
        self.name, _, self.glob = text.partition("=")
        if not (0 < len(self.name.strip()) <= _MAX_NAME_CHARACTERS and self.glob):
            raise InvalidInput(f"--service takes NAME=GLOB, such as web='edge-*/access.log', not {text!r}")
        glob = os.path.normpath(os.path.expanduser(self.glob))  # noqa: PTH111
        whole, end = _as_regex(os.path.abspath(glob)), _as_regex(glob)  # noqa: PTH100
        self._regex = re.compile(rf"{whole}(?:/.*)?|(?:.*/)?{end}", re.DOTALL)

    def fits(self, paths: Sequence[str | Path]) -> bool:
        return any(self._regex.fullmatch(str(path)) for path in paths)


def _as_regex(glob: str) -> str:
    signs = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translate(match: re.Match[str]) -> str:
        if match[2]:
            return f"[{'^' if match[1] else ''}{re.escape(match[2]).replace(chr(92) + '-', '-')}]"
        return signs.get(match[0]) or re.escape(match[0])

    return re.sub(r"\*\*/?|\[(!?)([^]]+)]|.", translate, glob, flags=re.DOTALL)


def service_of(path: str | Path) -> str:
    """`shop/app` for `/srv/shop/logs/app-03.log.2.gz`."""
    path = storable(path)
    if pod := _IN_PODS.search(path) or _IN_CONTAINERS.search(path):
        workload = _without_instance(pod["pod"]) or pod["container"]
        is_main = f"-{workload}".endswith(f"-{pod['container']}")
        parts = [pod["space"]] * (pod["space"] != "default") + [workload] + [pod["container"]] * (not is_main)
    else:
        *folders, file = path.split("/")
        stem = _FILE_ENDING.sub("", _without_instance(file))
        parts = [] if _PLACE.fullmatch(stem) or _FILE_ENDING.fullmatch(f".{stem}") else [stem]
        for folder in map(_without_instance, reversed(folders)):
            if not _PLACE.fullmatch(folder):
                parts.insert(0, folder)
                if not _ROLE.fullmatch(folder):
                    break
    return "/".join(dict.fromkeys(parts))[-_MAX_NAME_CHARACTERS:] or "log"


def _without_instance(name: str) -> str:
    """What stands before a pod's ending is the name of its workload, numbers and all."""
    if (pod := _POD_ENDING.search(name, 1)) and pod[0].strip("-0123456789"):
        return name[: pod.start()] + _INSTANCE.sub("", name[pod.end() :])
    return _INSTANCE.sub("", name).strip(" ._-")
