"""Numba's disk cache, made safe to lose. A kernel that cannot be read or written is just compiled.

Numba writes its index before the code that the index points to, so after a full disk, or a race between processes, it
may point to another signature's code. And changed bytes may still unpickle, and then be run. So each entry is stored
with what it is for, under a checksum.
"""

import hashlib
import pickle
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps


class _CheckedFiles(IndexDataCacheFile):
    def save(self, key: Any, data: Any) -> None:
        content = dumps((self._purpose(key), data))
        super().save(key, (hashlib.sha256(content).digest(), content))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        if entry is None:
            return None
        checksum, content = entry
        if checksum != hashlib.sha256(content).digest():
            return None
        purpose, data = pickle.loads(content)
        return data if purpose == self._purpose(key) else None

    def _purpose(self, key: Any) -> tuple[Any, ...]:
        return self._version, self._source_stamp, key

    def _load_index(self) -> dict[Any, str]:
        """A damaged index counts as empty, so that the next save replaces it."""
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            return dict(super()._load_index())
        return {}


class KernelCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or an index whose damage only shows now
            super().save_overload(signature, compiled)
