"""A service of records on loopback, and the bad deploy that spoils them."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.scenes import call, send


class Records(ThreadingHTTPServer):
    """`PUT /records/NAME` sets one. It is the undo of the tool `set_price`, which sends back the before-image."""

    def __init__(self, project):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.project = project
        self.values = {f"sku-{number}": 100 + number for number in range(10)}
        url = f"http://127.0.0.1:{self.server_port}/records/{{args.sku}}"
        undo = {"method": "PUT", "url": url, "json": {"value": "{result.before}"}}
        assert project.admin.send("PUT", "/tools/set_price", {"undo": undo, "reason": "It has a route"}).status == 200

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def write(self, run, step, sku, value):
        before, self.values[sku] = self.values[sku], value
        fields = {"args": {"sku": sku, "price": value}, "resource": f"price:{sku}", "attempt": 1}
        return call(run, step, "set_price", result={"before": before}, **fields)

    def spoil(self, outcome):
        """Fifty interleaved runs write three records each. Then a person mends `sku-3`."""
        rng, runs = random.Random(1), [f"reprice-{number}" for number in range(50)]
        turns = rng.sample(runs * 3, 150)
        events = [{"type": "start", "run": run, "agent": "pricer", "labels": {"deploy": "v42"}} for run in runs]
        for number, run in enumerate(turns):
            events += self.write(run, f"s{number}", f"sku-{number % 10}", -number)
        events += [{"type": "finish", "run": run, "attempt": 1, "outcome": outcome} for run in runs]
        events += [{"type": "start", "run": "by-hand", "agent": "console"}, *self.write("by-hand", "s", "sku-3", 777)]
        send(self.project.agent, *events, {"type": "finish", "run": "by-hand", "attempt": 1, "outcome": "ok"})
        return runs


class _Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.values[self.path.removeprefix("/records/")] = body["value"]
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass
