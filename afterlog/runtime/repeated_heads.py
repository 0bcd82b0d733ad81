"""An agent's requests differ only in their bodies. One whose head repeats the last on its connection is not parsed.

So nothing here judges a head: gunicorn has accepted the very same bytes, but for the number in `Content-Length`.
"""

import time
from collections.abc import Callable
from email.utils import formatdate
from functools import lru_cache
from io import BytesIO
from typing import Any

from afterlog.runtime.request_slots import Application

_END = b"\r\n\r\n"


def split(data: bytes) -> tuple[bytes, bytes]:
    """The head without its length, and the body. The head is empty unless `data` is one request, and all of it."""
    head, ended, body = data.partition(_END)
    before, found, after = (head + b"\r\n").partition(b"\r\nContent-Length: %d\r\n" % len(body))
    return before + _END + after if found and ended else b"", body


def may_repeat(environ: dict[str, Any]) -> bool:
    return environ["SERVER_PROTOCOL"] == "HTTP/1.1" and "HTTP_EXPECT" not in environ


def answer(application: Application, earlier: dict[str, Any], body: bytes, send: Callable[[bytes], object]) -> None:
    """For an application that gives a `Content-Length`, and its content in one piece."""
    started: list[Any] = []
    environ = earlier | {"CONTENT_LENGTH": str(len(body)), "wsgi.input": BytesIO(body)}
    for content in application(environ, lambda *said: started.extend(said)):
        status, headers = started
        lines = "\r\n".join(map(": ".join, headers))
        send(f"HTTP/1.1 {status}\r\nDate: {_date(int(time.time()))}\r\n{lines}\r\n\r\n".encode("latin-1") + content)


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True)
