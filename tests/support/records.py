"""A service of records on loopback, runs that spoil them, and their rollback, all over HTTP."""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.scenes import call, send
from tests.support.waiting import wait_for

NAMES = ("cus/1", "cus/2", "cus/3")
GOOD = dict.fromkeys(NAMES, "good")


def approval(caller, **selection):
    preview = caller.post("/rollbacks/previews", selection)
    assert preview.status == 200, preview.text
    return selection | {"digest": preview.json["digest"], "reason": "A bad deploy"}


def roll_back(caller, **selection):
    answer = caller.post("/rollbacks", approval(caller, **selection))
    assert answer.status == 202, answer.text
    return answer


def ending(caller, rollback):
    return wait_for(
        lambda: (
            (found := caller.get(f"/rollbacks/{rollback}").json)["status"] in ("done", "incomplete", "paused") and found
        )
    )


class Records(ThreadingHTTPServer):
    """The undo of the tool `set` puts a record's earlier value back, once for each idempotency key."""

    request_queue_size = 64

    def __init__(self, project):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.project = project
        self.values = dict(GOOD)
        self.standing = defaultdict(list)  # By record, its writes that have not been undone, oldest first.
        self.keys = defaultdict(list)  # By write, the idempotency key of each request to undo it.
        self.out_of_turn = []
        self.holds = None  # The write whose undo takes effect, and is not answered until `release` is set.
        self.release = threading.Event()
        self.lock = threading.Lock()
        body = {"record": "{args.record}", "write": "{args.value}", "value": "{result.before}"}
        undo = {"method": "POST", "url": f"http://127.0.0.1:{self.server_port}/records", "json": body}
        answer = project.admin.send("PUT", "/tools/set", {"undo": undo, "reason": "It is one request"})
        assert answer.status == 200, answer.text

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.release.set()
        self.shutdown()
        self.server_close()

    def spoil(self, runs, steps):
        """The runs take turns, so no order of whole runs would restore the records. Each write's value is its name."""
        events = [{"type": "start", "run": run, "agent": "bad"} for run in runs]
        for step in range(steps):
            for number, run in enumerate(runs):
                record, value = NAMES[(number + step) % len(NAMES)], f"{run}/{step}"
                about = {"args": {"record": record, "value": value}, "result": {"before": self.values[record]}}
                events += call(run, str(step), "set", attempt=1, resource=record, **about)
                self.values[record] = value
                self.standing[record].append(value)
        events += [{"type": "finish", "run": run, "attempt": 1, "outcome": "ok"} for run in runs]
        send(self.project.agent, *events)

    def assert_restored(self):
        assert (self.values, self.out_of_turn) == (GOOD, [])
        assert not any(self.standing.values())
        assert {len(set(keys)) for keys in self.keys.values()} == {1}
        runs = self.project.viewer.get("/runs", agent="bad", limit=1000).json["items"]
        assert {run["status"] for run in runs} == {"compensated"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        records, key = self.server, self.headers["Idempotency-Key"]
        undo = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        record, write = undo["record"], undo["write"]
        with records.lock:
            if not any(key in keys for keys in records.keys.values()):
                if records.standing[record][-1:] != [write]:
                    records.out_of_turn.append(write)
                records.standing[record] = [one for one in records.standing[record] if one != write]
                records.values[record] = undo["value"]
            records.keys[write].append(key)
        if write == records.holds:
            records.release.wait()
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass
