"""Whatever an agent or an executor writes, in any field, is refused by that field's name or breaks nothing."""

import copy
import csv
import io
import re
from typing import get_args

import pytest
from django.test import Client
from pydantic import BaseModel

from dashboard.links import run_url
from dashboard.run_page import step_panel
from ledger.accounts import api_keys
from ledger.alerts import channels, queue
from ledger.core.errors import Invalid
from ledger.core.protocol import validation
from ledger.core.protocol.events import EVENTS, Event
from ledger.core.protocol.limits import Allowance, Limits
from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from ledger.delivery import actions, default_undos
from ledger.models import Action, Alert, Run, Step
from ledger.reads import incidents
from ledger.schema_check import expectations
from tests.support.receivers import Hook

MIB = 1 << 20
MARKUP = "\"'><img src=x onerror=alert(1)><!channel>"  # With no slash, so that it can be a run's id too.
FORMULA = "=HYPERLINK(1);@SUM(1)"
POISONS = {"markup": MARKUP, "formula": FORMULA, "NUL": "a\0b", "override": "a\u202eb", "surrogate": "a\ud800b"}
POISONS["1 MiB"] = "x" * MIB
# Pages get them mixed: one text that any id takes, one that only free text takes, and the longest that is kept whole.
MIXES = {
    "printable": FORMULA + MARKUP,
    "unprintable": f"{FORMULA}\0\u202e\ud800{MARKUP}",
    "long": (FORMULA + MARKUP).ljust(MIB - 200, "x"),
}
PAGE_BYTES = 150_000
# The least that each event, and each object within one, must hold.
LEAST = {
    "plan": {"steps": [{"step": "s", "tool": "t"}]},
    "intent": {"step": "s", "tool": "t"},
    "receipt": {"step": "s", "outcome": "ok"},
    "checkpoint": {"state": 1},
    "context": {"step": "s"},
    "usage": {"usage": {}},
    "budget": {"budget": {}},
    "finish": {"outcome": "ok"},
}
INNER = {"undo": {"tool": "t"}, "probe": {"tool": "t"}}
# These tie events together, so a scene sets them itself.
TIES = {"run", "step", "id", "after", "undoes", "undoes_key", "key", "approval"}


def within(annotation):
    yield annotation
    for part in get_args(annotation):
        yield from within(part)


def fields(model):
    """The path of every field, of those within it, and of one that the model does not know."""
    yield ("unknown",)
    for name, field in model.model_fields.items():
        name = field.alias or name  # noqa: PLW2901
        yield (name,)
        for inner in within(field.annotation):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from ((name, *path) for path in fields(inner))


def put(event, path, value):
    event = holder = copy.deepcopy(event)
    for name in path[:-1]:
        if not isinstance(holder.get(name), dict | list):
            holder[name] = [{}] if name in ("seen", "lost", "find") else dict(INNER.get(name, {}))
        holder = holder[name][0] if isinstance(holder[name], list) else holder[name]
    holder[path[-1]] = value
    return event


def shapes(text):
    """As the value, an item, and a member's name and value."""
    return [{text[:100]: text}, [text], text]


def refusal(event):
    try:
        validation.read(event, Allowance(Limits(), expectations))
    except Invalid as problem:
        return problem.detail
    return ""


@pytest.mark.parametrize("poison", POISONS)
def test_a_field_is_either_taken_or_refused_by_name(poison):
    text, outcomes = POISONS[poison], set()
    for kind, model in EVENTS.items():
        for path in fields(model):
            for value in [text] if len(text) == MIB else [*shapes(text), {text: 1}]:
                detail = refusal(put({"type": kind, "run": "r", **LEAST.get(kind, {})}, path, value))
                outcomes.add(bool(detail))
                if detail:
                    assert re.search(rf"`([\w.]+\.)?{path[-1]}[`.]", detail), (kind, path, detail)
                    assert len(detail) < 1000
                    assert detail.isprintable()
    assert outcomes == {True, False}


class Scene:
    """Runs in which every field that takes the text holds it, each stopped in another way."""

    def __init__(self, site, text):
        self.site, self.text = site, text
        self.name = text if len(text) < 100 and text.isprintable() else "name"
        self.taken = {}
        self.seen = set()

    def poisoned(self, kind):
        """Each field that takes the text, with the shapes in which it does."""
        if kind not in self.taken:
            least = {"type": kind, "run": "r", **LEAST.get(kind, {})}
            sample = self.text[:300]  # Too long for an id already, and quicker to try.
            self.taken[kind] = {
                path: [shapes(self.text)[n] for n in fitting]
                for path in fields(EVENTS[kind])
                if not TIES & {*path} and path != ("steps",)
                if (fitting := [n for n, one in enumerate(shapes(sample)) if not refusal(put(least, path, one))])
            }
        return self.taken[kind]

    def send(self, run, kind, shape=-1, **given):
        event = {"type": kind, "run": self.name + run, "attempt": None if kind == "start" else 1, **given}
        for path, values in self.poisoned(kind).items():
            # Megabytes are slow to store, so one that no page shows, or that all events share, is sent once.
            dull = path[-1] == "unknown" or path[0] in Event.model_fields
            if len(self.text) > 1000 and dull and path in self.seen:
                continue
            self.seen.add(path)
            if path[0] not in given or len(path) > 1:
                event = put(event, path, values[shape])
        if "step" in given:
            event["step"] = self.name + given["step"]
        if len(self.text) < 1000:
            event["id"] = f"{self.name}{Run.objects.filter(name=event['run']).values_list('seq').first()}"
        (answer,) = self.site.send(event)
        return answer

    def begin(self, run, shape=-1):
        self.send(run, "start", shape)
        step = {"step": "1", "tool": self.name, "key": self.text[: MIB - 200] + run, "expect": None}
        answer = self.send(run, "intent", shape, **step)
        assert answer["decision"] == "go", answer

    def execute(self, run, outcome):
        action = actions.claim(self.site.project, "*")["data"]
        assert action["run"] == self.name + run
        actions.report(self.site.project, "executor", action["action"], outcome, self.text, self.text)

    def play(self):
        site, name = self.site, self.name
        self.begin("undone", shape=0)
        self.send("undone", "receipt", 0, step="1", outcome="ok", expect=None, result_form=self.name)
        self.send("undone", "finish", 0, outcome="halted")
        run = site.run(name + "undone")
        single.approve(run, "oncall", "Checked", "compensate", "all", single.preview(run, "compensate", "all").digest)
        self.execute("undone", "error")

        self.begin("silent")
        site.lapse(name + "silent")
        Run.objects.update(quiet_until=0)  # With no sweep, the lapse looks like an outage of the ledger.
        Action.objects.filter(open=True).update(due_at=0)
        self.execute("silent", "unknown")

        self.begin("failed")
        self.send("failed", "plan", steps=[{"step": name + "2", "tool": name, "after": [name + "1"]}])
        self.send("failed", "receipt", step="1", outcome="error", expect=None, result_form=self.name)
        self.send("failed", "recall", **{field: [{"tool": name}] for field in ("seen", "lost", "find")})
        self.send("failed", "context", step="1")
        self.send("failed", "checkpoint")
        self.send("failed", "usage", usage={"tokens": 1})
        self.send("failed", "budget", budget={"tokens": 9})
        self.send("failed", "conflict")
        self.send("failed", "finish", outcome="failed")

        self.send("waited", "start")
        self.send("waited", "hold")
        self.send("waited", "release", ready=False)
        self.send("held", "start")
        self.send("held", "hold")

        expect = {"const": self.text[:2000]}
        odd = {"type": "receipt", "run": name + "odd", "step": name, "tool": name, "outcome": "ok"}
        site.send(odd | {"type": "intent", "expect": expect}, odd | {"result": self.text + "x" * 200})
        assert set(self.taken) == set(EVENTS)


def addresses(site):
    yield from (f"{site.base}/{page}" for page in ("", "runs", "audit", "settings/executors", "settings/undos"))
    yield from (f"{site.base}/abort-budget?by={by}" for by in ("policy", "agent", "cause"))
    yield from (incident.path for incident in incidents.current(site.project))
    for run in Run.objects.of(site.project):
        pages = ("run", "resume", "undo", "close", "approved") if run.status == "interrupted" else ("run", "pause")
        yield from (run_url(run, page) for page in pages)
        for step in Step.objects.filter(run=run):
            yield from (run_url(run, page, step=step.name) for page in ("run", "repair"))


def assert_inert(text, where):
    assert not re.search("[\0\u202e\ud800]", text), where


@pytest.mark.extended
@pytest.mark.parametrize("mix", MIXES)
def test_what_is_taken_breaks_no_page_alert_or_csv(site, mix):
    scene = Scene(site, MIXES[mix])
    scene.play()
    default_undos.name(site.project, scene.name, "un" + scene.name, "admin")
    single.decide(site.run(scene.name + "failed"), decisions.note, "oncall", scene.text[:2000])
    admin = site.person("admin")

    shown = ""
    for url in addresses(site):
        response = admin.get(url, follow=True)
        assert response.status_code == 200, url
        assert len(response.content) < PAGE_BYTES, url
        assert "<img src=x" not in response.text, url
        assert "\"'>" not in response.text, url
        assert_inert(response.text, url)
        shown += response.text
    assert "&lt;img src=x" in shown

    run = site.run(scene.name + "failed")
    values = [admin.get(run_url(run, "value", step=scene.name + "1", part=part)) for part in step_panel.PARTS]
    assert {response.status_code for response in values} - {404} == {200}
    for response in (response for response in values if response.status_code == 200):
        assert response["Content-Type"].startswith("text/plain")
        assert_inert(response.text, "value")

    for path in ("audit.csv", *(f"abort-budget.csv?by={by}" for by in ("policy", "agent", "cause", "attempt"))):
        sheet = admin.get(f"{site.base}/{path}").getvalue().decode()
        assert_inert(sheet, path)
        assert len(sheet) < 20_000
        for separator in ",;":
            cells = [cell for row in csv.reader(io.StringIO(sheet), delimiter=separator) for cell in row]
            assert not any(cell.lstrip().startswith(("=", "@")) for cell in cells)
        shown += sheet
    assert "'=HYPERLINK" in shown
    assert '{""unstated"": 1}' in sheet  # The scene's conflict names no action.

    api = Client(headers={"Authorization": f"Bearer {api_keys.create_key(site.project, 'viewer', 'test')}"})
    assert api.get("/api/v1/runs").status_code == 200

    with Hook() as hook:
        channels.add(site.project, hook.url, "admin")
        queue.sweep()
        Alert.objects.update(due_at=0)
        for alert in Alert.objects.all():
            queue.deliver(str(alert.pk))
    assert len(hook.messages) == len(incidents.current(site.project)) >= 4
    for message in hook.messages:
        said, link = message["message"].splitlines()
        assert re.fullmatch(r"\[shop\] [\w ·,.:;…-]{1,500}", message["title"] + said)
        assert re.fullmatch(r"http://[\w.:/?&=%+~-]{1,3000}", link)
