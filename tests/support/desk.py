"""The ledger in this process, on the real database, with a clock that the test moves."""

import json

from ledger import append
from ledger.core.gates.definitions import Gate, Reach
from ledger.core.rules.recovery import decisions
from ledger.db import liveness
from ledger.decisions import single
from ledger.delivery import actions, executors
from ledger.gates import changes, verdicts
from ledger.models import Action, Approval, Event, Pulse, Run, Step
from ledger.models.packing import Whole
from ledger.reads import brief, serializers

UNDO = {"tool": "take_back", "args": {}}
PROBE = {"tool": "look", "args": {}}
OPERATOR = "oncall"
AGENT = "shop"


class Clock:
    """Stands in for the `time` module. Each reading is a millisecond after the last."""

    now = 1_800_000_000.0

    def time(self):
        self.now += 0.001
        return self.now


def said(answer):
    """An answer's decision and reason, or the code that it was rejected with."""
    return " ".join(answer[name] for name in ("decision", "reason", "code") if name in answer)


class Desk:
    """One project, with its agents' executor."""

    def __init__(self, project, clock):
        self.project = project
        self.clock = clock

    def send(self, *events):
        return [answer.fields() for answer in append.submit(self.project, "key:test", json.loads(json.dumps(events)))]

    def observed(self, name="order"):
        return Task(self, name)

    def managed(self, name="order", **fields):
        task = Task(self, name)
        assert said(task.start(**fields)) == "go"
        return task

    def wait(self, seconds, sweep=True):
        """Time passes while the ledger is up."""
        self.clock.now += seconds
        seen = {"seen_at": self.clock.now}
        Pulse.objects.update_or_create(pk=1, defaults=seen, create_defaults=seen | {"up_since": 0})
        if sweep:
            actions.sweep()

    def go_down_for(self, seconds):
        liveness.beat(self.clock.now)
        self.clock.now += seconds
        actions.sweep()

    def gate(self, name="gate", **terms):
        changes.set_gate(self.project, OPERATOR, Gate(name=name, **{"reason": "The rule"} | terms))

    def stop(self, **reach):
        return changes.stop(self.project, OPERATOR, Reach(reason="It runs wild", **reach)).id

    def lift(self, stop):
        changes.lift(self.project, OPERATOR, stop)

    def decide(self, asked, approved=True, actor=OPERATOR):
        """`asked` is the answer that named the request."""
        digest = Approval.objects.get(id=asked["approval"]).digest
        verdicts.give(self.project, actor, "I checked", asked["approval"], digest, approved=approved)

    def request_state(self, asked):
        return Approval.objects.get(id=asked["approval"]).state

    def add_executor(self, agent, url):
        return executors.register(self.project, agent, url, OPERATOR)

    def claim(self):
        message = actions.claim(self.project, AGENT)
        return message and message["data"] | {"type": message["type"]}

    def report(self, action, outcome, **fields):
        return actions.report(self.project, "key:test", action["action"], outcome, **fields)

    def execute(self, outcome="ok", **fields):
        action = self.claim()
        self.report(action, outcome, **fields)
        return action

    def undo_all(self):
        """Answers `ok` to every undo that is offered, and gives their steps in order."""
        undone = []
        while action := self.claim():
            self.report(action, "ok")
            undone.append(action["step"]["step"])
        return undone


class Task:
    """One run, as its agent and its operator act on it. A step's tool is named after the step, unless given."""

    def __init__(self, desk, name):
        self.desk = desk
        self.name = name
        self.attempt = None

    # The agent

    def send(self, kind, /, **fields):
        return self.desk.send({"type": kind, "run": self.name, "agent": AGENT, "attempt": self.attempt} | fields)[0]

    def start(self, **fields):
        answer = self.send("start", attempt=None, **fields)
        self.attempt = answer.get("attempt", self.attempt)
        return answer

    def plan(self, **steps):
        return self.send("plan", steps=[{"step": name, "tool": name} | fields for name, fields in steps.items()])

    def ask(self, step, **fields):
        return self.send("intent", step=step, **({"tool": step} | fields))

    def tell(self, step, outcome="ok", number=None, **fields):
        return self.send("receipt", step=step, outcome=outcome, **({"try": number} | fields))

    def do(self, step, outcome="ok", result=None, **fields):
        """An intent that must be granted, and its receipt. Gives the grant."""
        grant = self.ask(step, **fields)
        assert said(grant) == "go", grant
        assert self.tell(step, outcome, grant["try"], result=result)["status"] == "recorded"
        return grant

    def finish(self, outcome="ok", **fields):
        return self.send("finish", outcome=outcome, **fields)

    def heartbeat(self):
        return append.heartbeat(self.desk.project, self.name, self.attempt).fields()

    # The operator

    def pause(self):
        return single.decide(self.row, decisions.pause, OPERATOR, "It looks wrong")

    def close(self):
        return single.decide(self.row, decisions.close, OPERATOR, "Good enough")

    def probe(self, step):
        return single.decide(self.row, decisions.probe, OPERATOR, "Look again", step)

    def repair(self, step, verdict, **fields):
        return single.decide(self.row, decisions.repair, OPERATOR, "Asked the bank", step, verdict, **fields)

    def preview(self, kind="compensate", scope="all"):
        return single.preview(self.row, kind, scope)

    def approve(self, kind="compensate", scope="all", digest=None):
        digest = digest or self.preview(kind, scope).digest
        return single.approve(self.row, OPERATOR, "Checked", kind, scope, digest)

    def resume(self, **fields):
        """Approves a resume, and starts the next attempt."""
        self.approve("resume")
        answer = self.start(**fields)
        assert said(answer) == "go"
        return answer

    # What is stored

    @property
    def row(self):
        return Run.objects.select_related("project").get(project=self.desk.project, name=self.name)

    @property
    def status(self):
        row = self.row
        return f"{row.status} {row.reason}".strip()

    @property
    def groups(self):
        return serializers.runs([self.row])[0]["groups"]

    @property
    def brief(self):
        return brief.brief(self.row)

    @property
    def records(self):
        return [
            json.loads(text)
            for (text,) in Event.objects.filter(run=self.row).order_by("seq").values_list(Whole("record"))
        ]

    def actions(self, kind):
        return [
            serializers.action(one)
            for one in Action.objects.filter(run=self.row, type=kind).order_by("seq", "position")
        ]

    def step(self, name):
        return serializers.steps_with_context([Step.objects.get(run=self.row, name=name)])[0]

    def state(self, name):
        """A step's state, its reason if it has one, and `disputed` if it is."""
        step = Step.objects.get(run=self.row, name=name)
        return " ".join(filter(None, (step.state, step.reason, step.disputed and "disputed")))
