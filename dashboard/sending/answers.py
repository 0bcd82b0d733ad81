"""The answer to a form, written down so that it can be given again."""

import base64
import json
import re
import zlib
from dataclasses import asdict, dataclass

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import get_token
from django.template.loader import render_to_string

LARGEST = 1 << 20  # Characters, once packed. A page gives back what was typed, and anyone can type at the door.
_TOKEN = re.compile(rb'(<input type="hidden" name="csrfmiddlewaretoken" value=")\w+')
_MAIN = re.compile(rb"<main[^>]*>")
_FRESH_SECONDS = 3.0  # For the browser to follow the redirect.


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict[str, str]
    cookies: list[str]
    body: str | None  # In Latin-1, which holds any bytes. None for a stream.
    browsers: list[str]  # The CSRF secret that came with the form, and the one after it: signing in changes it.
    user: int | None  # After the form.
    at: float

    @classmethod
    def of(cls, response: HttpResponseBase, browsers: list[str], user: int | None, at: float) -> "Answer":
        body = response.content.decode("latin-1") if isinstance(response, HttpResponse) else None
        headers = {name: value for name, value in response.items() if name != "Content-Length"}
        cookies = [cookie.OutputString() for cookie in response.cookies.values()]
        return cls(response.status_code, headers, cookies, body, browsers, user, at)

    @classmethod
    def unpack(cls, packed: str) -> "Answer":
        return cls(**json.loads(zlib.decompress(base64.b64decode(packed))))

    def pack(self) -> str:
        """Nothing, if it is too large to keep."""
        packed = base64.b64encode(zlib.compress(json.dumps(asdict(self)).encode())).decode()
        return packed if len(packed) <= LARGEST else ""

    @property
    def is_download(self) -> bool:
        return self.body is None or "Content-Disposition" in self.headers

    @property
    def is_page(self) -> bool:
        return not self.is_download and (self.body or "")[:100].lstrip().lower().startswith("<!doctype")

    def response(self) -> HttpResponse:
        return HttpResponse((self.body or "").encode("latin-1"), status=self.status, headers=self.headers)

    def page(self, request: HttpRequest, now: float) -> HttpResponse:
        """With a new token, so that its forms are not taken for those of the last time that it was shown."""
        response, token = self.response(), get_token(request).encode()
        response.content = _TOKEN.sub(lambda found: found[1] + token, response.content)
        if now - self.at > _FRESH_SECONDS:
            note = render_to_string("dashboard/parts/earlier.html", {"at": self.at, "url": request.get_full_path()})
            response.content = _MAIN.sub(lambda found: found[0] + note.encode(), response.content, count=1)
        return response
