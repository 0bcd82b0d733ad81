"""Every route that takes a POST, and every command, is shown here to leave a record, or is excused with a reason."""

import io
import json
import os
import pwd
import re
from contextlib import suppress

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command, get_commands
from django.db import OperationalError, transaction
from django.test import Client
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from dashboard import urls
from dashboard.text.events import audit_rows
from ledger.accounts import api_keys, invitations, members, projects, users
from ledger.alerts import channels, ownership
from ledger.audit import seals
from ledger.core.gates.definitions import Gate, Reach
from ledger.core.protocol.event_types import DECISIONS
from ledger.db.store import DatabaseStore
from ledger.decisions import rollbacks, selection, single
from ledger.delivery import default_undos, executors
from ledger.gates import changes
from ledger.models import Approval, Event, Member, Rollback, Run
from ledger.reads import queries
from tests.dashboard.api.test_access import AGENTS, CHANGES
from tests.dashboard.auth.test_page_access import patterns
from tests.support.pages import Site, hidden
from tests.support.receivers import Hook
from tests.support.scenes import call

ADMIN, PHRASE, MAIL, TOKEN = "admin-of-shop", "another long phrase", "night@example.com", "a-token-in-the-path"
PASSWORDS = {"new_password1": PHRASE, "new_password2": PHRASE}
LOG = json.dumps({"type": "receipt", "run": "logged", "step": "s", "tool": "t", "outcome": "ok", "id": "1"}).encode()

EXCUSED = {
    "sign-in": "It starts a session. Whatever is done in it names the person.",
    "sign-out": "It ends a session.",
    "forgot": "Anyone can ask for the mail. The reset itself is recorded.",
    "/runs/{run}/previews": "It changes nothing.",
    **dict.fromkeys(("/previews", "/rollbacks/previews"), "It changes nothing."),
    **{path: "An agent's or an executor's own work." for path, roles in CHANGES.items() if roles == AGENTS},
    **dict.fromkeys(("audit-seal", "/seals"), "A seal changes no chain, and is a signed record of itself."),
    **dict.fromkeys(("audit-verify", "afterlog verify", "afterlog report", "afterlog doctor"), "It only reads."),
    "afterlog backup": "It copies the database's file, which it must not migrate or change.",
    "afterlog restore": "It records `restored`, which the tests of backups check in a database of their own.",
    **{f"afterlog {name}": "It runs the server." for name in ("up", "web", "worker", "beat")},
    "afterlog demo": "It runs the server, and sets up its project through the functions of `key` and `user`.",
    "afterlog rebuild": "It only recomputes what the chains say.",
    "afterlog migrate": "It changes the tables, and not what they say.",
}


class Stage:
    """A project with one of everything, and the ways to act on it."""

    def __init__(self, site, hook, folder, monkeypatch):
        self.site, self.project, self.folder, self.monkeypatch = site, site.project, folder, monkeypatch
        self.url = f"{hook.url}/{TOKEN}"
        self.admin = site.person("admin")
        self.user = User.objects.get(username=ADMIN)
        self.key = api_keys.create_key(self.project, "admin", "test", self.user)
        site.person("viewer")
        self.spare = api_keys.create_key(self.project, "agent", "test")
        executors.register(self.project, "other", self.url, "test")
        default_undos.name(self.project, "ship", "recall", "test")
        self.channel = channels.add(self.project, self.url, "test").pk
        link = invitations.invite(Member.objects.get(user=self.user), "viewer", "night shift")
        self.invitation = link[link.index("/join/") :]
        site.begin("live")
        site.begin("halted", labels={"customer": "cus_81"})
        site.finish("halted", "halted")
        for run in ("done", "undoing"):
            site.send({"type": "start", "run": run}, *call(run, "s", run, attempt=1, undo={"tool": "u"}))
            site.finish("ok", run)
        review = self.review("undoing")
        self.rollback = rollbacks.approve(self.project, "test", "Why", review, review.plan.digest).id
        site.begin("proposed")
        site.finish("failed", "proposed")
        projects.set_rules(self.project, "test", second_person=True)
        proposed = site.run("proposed")
        single.approve(proposed, "test", "Why", "compensate", "all", single.preview(proposed, "compensate").digest)
        projects.set_rules(self.project, "test", second_person=False)
        site.begin("order")
        asked = {"type": "intent", "run": "order", "attempt": 1, "step": "pay", "tool": "pay", "probe": {"tool": "p"}}
        site.send(asked)
        site.lapse()
        ownership.take(self.project, ADMIN, "packer", "lease_expired")
        changes.set_gate(self.project, "test", Gate(name="ask", tool="wire", then="approve", reason="Why"))
        self.stop = changes.stop(self.project, "test", Reach(tool="sleep", reason="Why")).id
        site.send({"type": "intent", "run": "live", "attempt": 1, "tool": "wire"})
        self.request = Approval.objects.get()
        seals.seal(self.project)

    def post(self, page, run=None, query="", **form):
        return self.admin.post(reverse(page, args=["shop", run] if run else ["shop"]) + query, {"reason": "Why"} | form)

    def api(self, path, run="", method="POST", **body):
        ids = {"stop": self.stop, "approval": self.request.id, "rollback": self.rollback}
        url = "/api/v1" + path.format(run=run, name="ask", tool="book", agent="packer", **ids)
        headers, text = {"Authorization": f"Bearer {self.key}"}, json.dumps({"reason": "Why"} | body)
        return Client().generic(method, url, text, "application/json", headers=headers)

    def digest(self, kind):
        return single.preview(self.site.run("halted"), kind).digest

    def review(self, tool):
        return selection.review(self.project, selection.Selection(tool=tool))

    def approve_incident(self, page):
        query = "?agent=packer&cause=halted&plan=resume"
        shown = self.admin.get(f"/p/shop/incident{query}")
        return self.post(page, query=query, plan="resume", digests=hidden(shown, "digests"))

    def connect(self):
        session = self.admin.session
        session["identity"] = [2e9, {"issuer": "https://id.example.com", "subject": TOKEN, "name": "x"}]
        session.save()
        return self.admin.post("/account", {"do": "connect"})

    def reset(self):
        self.user.refresh_from_db()
        token = default_token_generator.make_token(self.user)
        link, client = reverse("reset", args=[urlsafe_base64_encode(b"%d" % self.user.pk), token]), Client()
        return client.post(client.get(link).url, PASSWORDS)

    def run(self, name, *arguments):
        self.monkeypatch.setattr("dashboard.management.commands.changepassword.getpass", lambda *_: PHRASE)
        (self.folder / "log.jsonl").write_bytes(LOG)
        (self.folder / "gates.json").write_text('{"gates": []}')
        call_command(name.removeprefix("afterlog "), *map(str, arguments), stdout=io.StringIO())


def form(run=None, **fields):
    return lambda stage, page: stage.post(page, run, **fields)


def body(run, **fields):
    return lambda stage, path: stage.api(path, run, **fields)


def command(*arguments):
    return lambda stage, name: stage.run(name, *arguments)


SHOP = ("--project", "shop")
REQUEST = {"method": "POST", "url": "https://pay.example/refunds"}
# The route or command, the type or change that it must record, and how it is used.
ACTS = [
    ("note", "note", form("order")),
    ("/runs/{run}/notes", "note", body("order")),
    ("probe", "probe", form("order", query="?step=pay")),
    ("/runs/{run}/probes", "probe", body("order", step="pay")),
    ("repair", "repair", form("order", query="?step=pay", verdict="applied")),
    ("/runs/{run}/repairs", "repair", body("order", step="pay", verdict="applied")),
    ("pause", "pause", form("live")),
    ("/runs/{run}/pause", "pause", body("live")),
    ("decline", "decline", form("proposed")),
    ("/runs/{run}/decline", "decline", body("proposed")),
    ("close", "close", form("halted")),
    ("/runs/{run}/close", "close", body("halted")),
    ("resume", "recovery", lambda s, page: s.post(page, "halted", digest=s.digest("resume"))),
    ("undo", "recovery", lambda s, page: s.post(page, "halted", "?scope=all", digest=s.digest("compensate"))),
    ("incident-approve", "recovery", Stage.approve_incident),
    ("/runs/{run}/recoveries", "recovery", lambda s, to: s.api(to, "halted", kind="resume", digest=s.digest("resume"))),
    (
        "/recoveries",
        "recovery",
        lambda s, path: s.api(path, kind="resume", runs=[{"run": "halted", "digest": s.digest("resume")}]),
    ),
    (
        "rollback-plan",
        "recovery",
        lambda s, page: s.post(page, query="?tool=done", digest=s.review("done").plan.digest),
    ),
    ("/rollbacks", "recovery", lambda s, path: s.api(path, tool="done", digest=s.review("done").plan.digest)),
    ("rollback-pause", "rollback_paused", lambda s, page: s.post(page, s.rollback)),
    ("/rollbacks/{rollback}/pause", "rollback_paused", body("")),
    ("settings-request", "request_set", form(subject="book", **REQUEST, headers=f"Authorization: {TOKEN}")),
    ("/tools/{tool}", "request_set", body("", method="PUT", undo=REQUEST | {"headers": {"Authorization": TOKEN}})),
    ("/agents/{agent}", "request_set", body("", method="PUT", resume=REQUEST)),
    ("erase", "erasure", form("halted", understood="on")),
    ("/erasures", "erasure", lambda s, path: s.api(path, label="customer=cus_81")),
    ("gates-edit", "gate_set", form(do="save", name="new", then="deny")),
    ("gates-edit", "gate_removed", form(query="?name=ask", do="remove", why="Why")),
    ("/gates/{name}", "gate_set", body("", method="PUT", then="deny")),
    ("/gates/{name}", "gate_removed", body("", method="DELETE")),
    ("afterlog gate", "gate_removed", lambda s, name: s.run(name, "apply", *SHOP, s.folder / "gates.json")),
    ("gates-stop", "stop_made", form()),
    ("/stops", "stop_made", body("")),
    ("gates-lift", "stop_lifted", lambda s, page: s.post(page, query=f"?stop={s.stop}")),
    ("/stops/{stop}", "stop_lifted", body("", method="DELETE")),
    (
        "approvals-decide",
        "verdict",
        lambda s, page: s.post(page, verdict="deny", request=f"{s.request.id}:{s.request.digest}"),
    ),
    ("/approvals/{approval}", "verdict", lambda s, path: s.api(path, verdict="approve", digest=s.request.digest)),
    ("incident-owner", "incident_taken", form(query="?agent=packer&cause=halted", do="take")),
    ("incident-owner", "incident_given_up", form(query="?agent=packer&cause=lease_expired", do="give_up")),
    ("/incidents/owner", "incident_taken", body("", method="PUT", agent="packer", cause="halted")),
    ("/incidents/owner", "incident_given_up", body("", method="DELETE", agent="packer", cause="lease_expired")),
    ("audit-export", "exported", form()),
    ("run-export", "exported", form("order")),
    ("first-key", "key_created", form()),
    ("upload", "log_imported", lambda s, page: s.post(page, log=SimpleUploadedFile("log.jsonl", LOG))),
    ("settings-keys", "key_created", form(do="create", role="operator")),
    ("settings-keys", "key_revoked", lambda s, page: s.post(page, do="revoke", key=s.spare[:12])),
    ("settings-members", "invited", form(do="invite", label="day shift", role="viewer")),
    ("settings-members", "member_set", form(do="role", user="viewer-of-shop", role="operator")),
    ("settings-members", "member_removed", form(do="remove", user="viewer-of-shop")),
    (
        "settings-members",
        "invitation_withdrawn",
        lambda s, page: s.post(page, do="withdraw", invitation=s.project.invitations.get().pk),
    ),
    ("join", "invitation_accepted", lambda s, _: s.admin.post(s.invitation, {"go": "1"})),
    ("settings-executors", "executor_added", lambda s, page: s.post(page, do="add", agent="new", url=s.url)),
    ("settings-executors", "executor_replaced", lambda s, page: s.post(page, do="add", agent="other", url=s.url)),
    ("settings-executors", "executor_tested", form(do="ping", agent="other")),
    ("settings-executors", "executor_removed", form(do="remove", agent="other")),
    ("settings-undos", "default_undo_named", form(do="add", tool="book", undo="cancel")),
    ("settings-undos", "default_undo_removed", form(do="remove", tool="ship")),
    ("settings-alerts", "channel_added", lambda s, page: s.post(page, do="add", url=s.url + "2", remind=5)),
    ("settings-alerts", "channel_tested", lambda s, page: s.post(page, do="test", channel=s.channel)),
    ("settings-alerts", "channel_changed", lambda s, page: s.post(page, do="remind", channel=s.channel, remind=5)),
    ("settings-alerts", "channel_removed", lambda s, page: s.post(page, do="remove", channel=s.channel)),
    ("settings-rules", "rules_set", form(do="save", pickup_seconds=60, second_person="on")),
    ("settings-new-project", "project_created", form(name="another")),
    ("account", "email_set", lambda s, _: s.admin.post("/account", {"do": "email", "email": MAIL})),
    ("account", "password_set", lambda s, _: s.admin.post("/account", {"do": "password"} | PASSWORDS)),
    ("account", "identity_connected", lambda s, _: s.connect()),
    ("reset", "password_set", lambda s, _: s.reset()),
    ("afterlog key", "key_created", command("create", *SHOP, "--role", "agent")),
    ("afterlog key", "key_revoked", lambda s, name: s.run(name, "revoke", s.spare)),
    ("afterlog user", "link_created", command("link", "--user", ADMIN)),
    ("afterlog changepassword", "password_set", command(ADMIN)),
    ("afterlog executor", "executor_added", lambda s, name: s.run(name, "add", *SHOP, "--agent", "a", "--url", s.url)),
    ("afterlog alert", "channel_added", lambda s, name: s.run(name, "add", *SHOP, "--url", s.url + "2")),
    ("afterlog alert", "channel_removed", lambda s, name: s.run(name, "remove", *SHOP, s.channel)),
    ("afterlog export", "exported", command(*SHOP, "--run", "/project")),
    ("afterlog erase", "erasure", command(*SHOP, "--run", "halted", "--reason", "Asked to")),
    ("afterlog seal", "seal_key_rotated", command("--rotate")),
    ("afterlog import", "log_imported", lambda s, name: s.run(name, *SHOP, s.folder / "log.jsonl")),
]


@pytest.fixture
def stage(site, tmp_path, monkeypatch, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # The real one is slow on purpose.
    settings.AFTERLOG_HOME = tmp_path
    monkeypatch.setattr("afterlog.management.base.migrate", lambda: None)
    # SQLite cannot clear its files inside a test's transaction.
    for name in ("clear", "clear_if_brief"):
        monkeypatch.setattr(f"ledger.audit.sqlite_scrub.{name}", lambda: "")
    with Hook() as hook:
        yield Stage(site, hook, tmp_path, monkeypatch)


def acts():
    return {entry.hash: entry for entry in queries.entries(Event.objects.filter(decision=True))}


def each_from_the_same_start():
    for one in ACTS:
        with transaction.atomic():
            yield one
            transaction.set_rollback(True)


def test_no_route_or_command_is_left_out(site):
    admin, known = site.person("admin"), {"project": "shop"}
    posts = {
        name
        for name, parameters in patterns(urls.urlpatterns)
        # A view that takes no POST says so before it looks at anything else.
        if admin.post(reverse(name, kwargs={one: known.get(one, "0") for one in parameters})).status_code != 405
    }
    commands = {
        f"afterlog {name}" for name, app in get_commands().items() if app in {"afterlog", "dashboard", "ingest"}
    }

    assert posts | set(CHANGES) | commands == {way for way, _, _ in ACTS} | set(EXCUSED)


def test_every_act_is_recorded_with_its_person_and_no_secret(stage):
    before = acts()
    for way, expected, act in each_from_the_same_start():
        stage.admin.force_login(stage.user)
        act(stage, way)

        new = [entry for known, entry in acts().items() if known not in before]
        entry = next((one for one in new if one.facts.get("change", one.type) == expected), None)
        assert entry, (way, expected, new)
        assert entry.actor == (users.COMMAND_LINE if way.startswith("afterlog ") else ADMIN), way
        assert not re.search(rf"{PHRASE}|{MAIL}|{TOKEN}|whsec_|al_\w{{20}}|/link/|/join/", repr(new)), way
        assert expected != "recovery" or entry.content["preview"]["digest"] == entry.facts["digest"], way
        assert not any("made the change" in deed.plain for deed in audit_rows.tell(stage.project, new)), way


def test_a_change_that_cannot_be_recorded_is_not_made(stage, monkeypatch):
    def state():
        models = [model for model in apps.get_app_config("ledger").get_models() if model not in (Run, Rollback)]
        rows = [model.objects.all() for model in models] + [Rollback.objects.exclude(phase="abandoned")]
        return [list(found.values_list()) for found in rows], list(User.objects.values("password", "email"))

    def save(store, work):
        if any(written.record["type"] in DECISIONS for written in work.written):
            raise OperationalError("The disk is full.")
        stored(store, work)

    before, stored = state(), DatabaseStore.save
    monkeypatch.setattr(DatabaseStore, "save", save)
    for way, _, act in each_from_the_same_start():
        with suppress(OperationalError, CommandError):
            act(stage, way)
        assert state() == before, way


def test_a_change_to_an_account_reaches_each_of_its_projects_and_no_other(site):
    user = users.ensure_user("oncall")
    for project in (site.project, Site("depot").project):
        members.add_member(project, user, "viewer", "test")
    Site("rival")

    users.set_email(user, MAIL)
    users.set_email(user, MAIL)

    told = Event.objects.filter(record__contains="email_set").values_list("project__slug", flat=True)
    assert sorted(told) == ["depot", "shop"]


def test_an_import_that_brings_nothing_new_is_not_recorded(stage):
    for _ in range(2):
        stage.post("upload", log=SimpleUploadedFile("log.jsonl", LOG))

    assert [one.content for one in acts().values() if one.facts.get("change") == "log_imported"] == [{"run": "logged"}]


def test_a_command_is_signed_by_the_systems_account_and_whoever_used_sudo(monkeypatch):
    account = pwd.getpwuid(os.getuid()).pw_name
    monkeypatch.setenv("USER", "oncall")
    monkeypatch.delenv("SUDO_USER", raising=False)
    assert users.shell_actor() == f"shell:{account}"
    monkeypatch.setenv("SUDO_USER", "oncall")
    assert users.shell_actor() == f"shell:oncall as {account}"
