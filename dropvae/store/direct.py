"""Writing large files past the page cache.

Through the cache, the kernel's work on each page takes a tenth of a worker's time, and terabytes
that are not read again soon push the sources out of memory.
"""

import fcntl
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from dropvae.memory import aligned_bytes

BUFFER_BYTES = 2 * 2**20
BUFFERS = 16  # the disk may fall this far behind before the caller waits
_ALIGNMENT = 2**16  # direct writes start on a block of the file system, in memory too


class DirectWriter:
    """Gathers bytes in buffers, and has a thread write each full one."""

    def __init__(self, descriptor: int, thread: ThreadPoolExecutor) -> None:
        self.size = 0
        self._descriptor, self._thread = descriptor, thread
        self._flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
        self._writing: deque[Future[memoryview]] = deque()
        self._buffer = _new_buffer()
        # macOS and some file systems have no direct writes, and take the same buffers without.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETFL, self._flags | getattr(os, "O_DIRECT", 0))

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            used = self.size % BUFFER_BYTES
            count = min(len(rest), BUFFER_BYTES - used)
            self._buffer[used : used + count] = rest[:count]
            self.size, rest = self.size + count, rest[count:]
            if used + count == BUFFER_BYTES:
                self._writing.append(self._thread.submit(self._send, self._buffer))
                reuse = self._writing[0].done() or len(self._writing) == BUFFERS
                self._buffer = self._writing.popleft().result() if reuse else _new_buffer()

    def finish(self) -> None:
        for future in self._writing:
            future.result()
        # The tail is no whole block, and so goes through the cache, as does all of a small file.
        fcntl.fcntl(self._descriptor, fcntl.F_SETFL, self._flags)
        self._send(self._buffer[: self.size % BUFFER_BYTES])

    def _send(self, buffer: memoryview) -> memoryview:
        rest = buffer
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]
        return buffer


@contextmanager
def write_direct(path: Path) -> Iterator[DirectWriter]:
    with path.open("wb", buffering=0) as file, ThreadPoolExecutor(1, "dropvae-write") as thread:
        writer = DirectWriter(file.fileno(), thread)
        yield writer
        writer.finish()


def _new_buffer() -> memoryview:
    return aligned_bytes(BUFFER_BYTES, _ALIGNMENT).data
