"""The ledger that the real client talks to, and the operator who settles its orphans and approves its resumes."""

import json
import threading
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from ledger.core import payload_fields
from ledger.core.enums import FLAGS
from ledger.core.protocol import validation
from ledger.core.protocol.limits import Allowance
from ledger.core.rules import dispatch
from ledger.core.rules.recovery import decisions, previews
from tests.simulation.ledgers import SETTINGS, InMemory
from tests.support import scenes


class InProcess:
    """The real rules, in memory. It stands in for the client's connection pool, and gives no brief."""

    url, key = "http://127.0.0.1:1", "none"

    def __init__(self):
        self._lock = threading.Lock()
        self._ledgers = {}

    def request(self, method, url, body, *_, **__):
        address = urlsplit(url)
        route = address.path.split("/")[3:]
        with self._lock:
            if route == ["events"]:
                answer = {"results": [self._submit(event) for event in json.loads(body)]}
            elif route[-1] == "steps":
                name = dict(parse_qsl(address.query))["step"]
                answer = {"items": [step for step in self.steps(route[1]) if step["step"] == name]}
            else:
                answer = {"whoami": {"project_id": "1"}, "heartbeat": {"decision": "go"}}[route[-1]]
        return SimpleNamespace(status=200, data=json.dumps(answer).encode())

    urlopen = request

    def _submit(self, event):
        arrival = validation.read(event, Allowance(SETTINGS.limits, SETTINGS.checker))
        return self._rule(event["run"], lambda work, _: dispatch.submit(work, "agent", [arrival]))[0].fields()

    def _rule(self, run, rule, *args, **options):
        results = []
        ledger = self._ledgers.get(run) or self._ledgers.setdefault(run, InMemory())
        ledger.transact(time.time(), run, lambda work: results.append(rule(work, work.run(run), *args, **options)))
        return results[0]

    def status(self, run):
        found = self._ledgers[run].seen.run(run)
        return found.status, found.reason

    def steps(self, run):
        return [
            payload_fields.declared(step)
            | {"step": step.name, "run": run, "state": step.state, "try": step.tries, "result": None}
            | {"flags": [flag for flag in FLAGS if getattr(step, flag)]}
            | json.loads(step.evidence)
            for step in self._ledgers[run].seen.outline(run)
        ]

    def repair(self, run, step, verdict, result):
        self._rule(run, decisions.repair, "oncall", "I looked", step, verdict, result=result)

    def resume(self, run):
        digest = self._rule(run, previews.review, "resume", "all", listening=True).preview.digest
        self._rule(run, decisions.approve, "oncall", "Go on", "resume", "all", digest, listening=True)

    def forget(self, run):
        del self._ledgers[run]

    def story(self, run):
        for written in self._ledgers[run].seen.events[run]:
            record, content = written.record, json.loads(written.payload or "{}").get("content", {})
            said = {name: content[name] for name in ("tool", "args", "scope", "seen", "lost") if name in content}
            yield f"  {record['type']} {record.get('step', '')[:6]} {said} {record['facts']}"


class OverHttp:
    """A project of a real server."""

    def __init__(self, project):
        self.url, self.key, self._api = project.server.url, project.keys["agent"], project.operator

    def status(self, run):
        found = self._api.get(f"/runs/{run}").json
        return found["status"], found["reason"] or ""

    def steps(self, run):
        return list(scenes.steps_of(self._api, run).values())

    def repair(self, run, step, verdict, result):
        assert scenes.repair(self._api, run, step, verdict, result=result).status == 200

    def resume(self, run):
        assert scenes.recover(self._api, run, "resume").status == 202

    def forget(self, run):
        pass

    def story(self, run):
        return ()
