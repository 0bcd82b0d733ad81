"""A webhook on loopback, for alerts to arrive at."""

import json
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


class _Receiver(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.messages = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Hook(_Receiver):
    """A webhook. `messages` has the body of each request that it accepted, and `paths` the path of every request."""

    def __init__(self):
        super().__init__(_Post)
        self.url = f"http://{self.address}/hook/s3cret"
        self.paths = []
        self.reply = b""
        self.statuses = []  # what to answer, in turn, before answering 200
        self.delay = 0  # seconds before it answers


class _Post(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.paths.append(self.path)
        if status == 200:
            self.server.messages.append(body)
        if self.server.closing.wait(self.server.delay):
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(self.server.reply)))
        self.end_headers()
        self.wfile.write(self.server.reply)

    def log_message(self, *arguments):
        pass
