"""Ray keeps five log files for each process that it ever ran. This removes those of the long dead."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

_WORKER_FILE = re.compile(r"(?:(?:python-core-)?worker-.*|event_CORE_WORKER|event_EXPORT_TASK)[-_](\d+)\..*")
_KEPT_PROCESSES = 10  # the latest to have died, whose last words may be wanted


def remove_old_logs(folder: Path) -> None:
    files: dict[int, list[Path]] = defaultdict(list)
    written_at: dict[int, float] = defaultdict(float)
    for file in folder.rglob("*"):
        if (match := _WORKER_FILE.fullmatch(file.name)) and not psutil.pid_exists(pid := int(match[1])):
            with suppress(FileNotFoundError):  # another process is at the same work
                written_at[pid] = max(written_at[pid], file.stat().st_mtime)
                files[pid].append(file)
    for pid in sorted(files, key=written_at.__getitem__)[:-_KEPT_PROCESSES]:
        for file in files[pid]:
            file.unlink(missing_ok=True)
