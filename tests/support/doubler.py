"""A proxy on loopback that makes the two sendings of a form reach the server at the same moment."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The second tap comes once the first has left the browser, which then drops the first answer and its cookies.
TAP_TWICE = "button => { fetch('/first-tap').then(() => button.click()); button.click() }"
WAIT = 60


class Doubler(ThreadingHTTPServer):
    """It holds a POST until the next one comes. htmx lets no second tap through, so its POST is copied instead.

    `answers` has the status and the destination of each.
    """

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.port, self.url = port, f"http://127.0.0.1:{self.server_port}"
        self.answers, self.paths, self.taps = [], [], itertools.count()
        self.first_taps, self.both = threading.Semaphore(0), threading.Barrier(2, timeout=WAIT)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Forward(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/first-tap":
            self.server.first_taps.acquire(timeout=WAIT)
            self._answer(204, [], b"")
        else:
            self._answer(*self._ask(None))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "HX-Request" in self.headers:
            with ThreadPoolExecutor(2) as pool:
                _, answer = pool.map(self._ask, [body, body])
        else:
            if next(self.server.taps) % 2 == 0:
                self.server.first_taps.release()
            answer = self._ask(body)
        self._answer(*answer)

    def _ask(self, body):
        if body is not None:
            self.server.both.wait()
        connection = HTTPConnection("127.0.0.1", self.server.port, timeout=WAIT)
        try:
            connection.request(self.command, self.path, body, dict(self.headers))
            response = connection.getresponse()
            content = response.read()
        finally:
            connection.close()
        if body is not None:
            self.server.paths.append(self.path)
            self.server.answers.append(
                (response.status, response.getheader("Location") or response.getheader("HX-Redirect"))
            )
        return response.status, response.getheaders(), content

    def _answer(self, status, headers, content):
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("transfer-encoding", "content-length", "connection"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass
