"""A TCP relay in front of the real server, to cut the network without stopping the server."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target = ("127.0.0.1", port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.drops_requests = self.drops_answers = self.cuts_a_body = False
        self.connections = 0
        self.sent = bytearray()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        relay.connections += 1
        with suppress(OSError), socket.create_connection(relay.target) as upstream:
            while True:
                for source in select.select([self.request, upstream], [], [])[0]:
                    data = source.recv(65536)
                    if not data or (relay.drops_answers if source is upstream else relay.drops_requests):
                        return
                    if source is upstream:
                        self.request.sendall(data)
                    elif relay.cuts_a_body and b'"receipt"' in data:
                        relay.cuts_a_body = False
                        upstream.sendall(data[:-5])
                        upstream.shutdown(socket.SHUT_WR)
                    else:
                        relay.sent += data
                        upstream.sendall(data)
