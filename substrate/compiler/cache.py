"""numba's cache of compiled kernels, made so that nothing that befalls its files can stop a program."""

import fcntl
import os
import pickle
import stat
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock

_CRC_BYTES = 4


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """numba never syncs its files, so a power cut can leave them empty or full of zeros.

    One that fails its checksum counts as absent, and so is written again.
    """

    def load(self, key: Any) -> Any:
        # Two processes that save at once can pick the same file for different signatures.
        saved_key, data = super().load(key) or (None, None)
        return data if saved_key == key else None

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def _load_index(self) -> Any:
        stamp, overloads = self._load_data(self._index_name) or (None, None)
        return overloads if stamp == self._source_stamp else {}

    def _save_index(self, overloads: Any) -> None:
        self._save_data(self._index_name, (self._source_stamp, overloads))

    def _load_data(self, name: str) -> Any:
        with suppress(OSError):
            content = Path(self._data_path(name)).read_bytes()
            if (pickled := content[_CRC_BYTES:]) and content[:_CRC_BYTES] == self._checksum(pickled):
                return pickle.loads(pickled)
        return None

    def _save_data(self, name: str, data: Any) -> None:
        pickled = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(self._checksum(pickled) + pickled)

    def _checksum(self, pickled: bytes) -> bytes:
        """It covers numba's version too, as one cannot unpickle what another wrote."""
        return zlib.crc32(pickled, zlib.crc32(self._version.encode())).to_bytes(_CRC_BYTES)


class _TemporaryFolder(caching.InTreeCacheLocator):  # type: ignore[misc]
    """For a user who can write neither beside the code nor at home."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)
        self._folder = Path(tempfile.gettempdir(), f"reverie-compiled-{os.geteuid()}")
        self._cache_path = str(self._folder / self.get_suitable_cache_subpath(file))

    def ensure_cache_path(self) -> None:
        self._folder.mkdir(stat.S_IRWXU, exist_ok=True)
        found = self._folder.lstat()
        if found.st_uid != os.geteuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(f"others can write to {self._folder}, and what it holds would be run")
        super().ensure_cache_path()


class _Folders(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CacheImpl._locator_classes, _TemporaryFolder)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Folders

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own would first import all that only compiling needs, which takes a third of a second."""
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # as on a full disk: the kernel works all the same
            super().save_overload(signature, compiled)


def enable_cache(kernel: Any) -> None:
    """With nowhere to write, it is compiled in each process."""
    try:
        cache = kernel._cache = _Cache(kernel.py_func)
    except (RuntimeError, OSError):
        return
    compile_or_load = kernel.compile

    def compile_in_turn(signature: Any) -> Any:
        """A process that wants a kernel which another is compiling waits for it."""
        with global_compiler_lock, ExitStack() as stack:
            with suppress(OSError):
                lock = stack.enter_context(Path(cache.cache_path, f"{kernel.__qualname__}.lock").open("ab"))
                fcntl.flock(lock, fcntl.LOCK_EX)
            return compile_or_load(signature)

    kernel.compile = compile_in_turn
