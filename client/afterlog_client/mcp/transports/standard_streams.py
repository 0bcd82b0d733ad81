"""Lines on standard input and output, which may be pipes, sockets or files."""

import asyncio
import os
import select
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from afterlog_client.mcp.messages import LARGEST

_writer = ThreadPoolExecutor(1)
_writing: set[asyncio.Future[bool]] = set()


async def lines() -> AsyncIterator[bytes | None]:
    """None stands for a line that is too long."""
    line, size = bytearray(), 0
    while chunk := await _read() or (b"\n" if size else b""):
        for part in chunk.splitlines(keepends=True):
            size += len(part)
            line += part if size <= LARGEST else b""
            if part.endswith(b"\n"):
                if line.strip():
                    yield bytes(line.rstrip(b"\r\n")) if size <= LARGEST else None
                line, size = bytearray(), 0


async def write(line: bytes) -> bool:
    """Says whether all of it has gone out."""
    if not _writing and len(line) <= select.PIPE_BUF and select.select((), [sys.stdout], (), 0)[1]:
        return _write(line)  # It cannot block, and a hop to a thread is slow.
    written = asyncio.get_running_loop().run_in_executor(_writer, _write, line)
    _writing.add(written)
    written.add_done_callback(_writing.discard)
    return await asyncio.shield(written)


async def _read() -> bytes:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        await ready.wait()
        return os.read(0, 1 << 16)
    except OSError:
        return b""
    finally:
        loop.remove_reader(0)


def _write(line: bytes) -> bool:
    with suppress(OSError):
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
        return True
    return False
