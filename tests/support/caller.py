"""A small HTTP caller for the API, independent of the project's own client."""

import json
from dataclasses import dataclass

import urllib3


@dataclass(frozen=True)
class Answer:
    status: int
    headers: urllib3.HTTPHeaderDict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass(frozen=True)
class Caller:
    base: str
    key: str | None = None

    def get(self, path, **query):
        return self.request("GET", path, fields=query)

    def post(self, path, body=None, headers=None):
        return self.send("POST", path, body, headers)

    def send(self, method, path, body=None, headers=None):
        """Bytes are sent as they are, and anything else as JSON."""
        data = body if isinstance(body, bytes) else json.dumps({} if body is None else body).encode()
        return self.request(method, path, {"Content-Type": "application/json", **(headers or {})}, body=data)

    def request(self, method, path, headers=None, **options):
        headers = ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | (headers or {})
        with urllib3.PoolManager(retries=False, timeout=60) as pool:
            response = pool.request(method, self.base + path, headers=headers, redirect=False, **options)
        return Answer(response.status, response.headers, response.data.decode(errors="replace"))
