"""Every form is sent twice at once from Chromium, its result is reloaded, and the browser goes Back and Forward."""

import json
import re
from collections import Counter
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import urllib3
from django.urls import resolve
from oidc_provider_mock import run_server_in_thread
from playwright.sync_api import expect

from tests.dashboard.test_every_change_is_recorded import ACTS, EXCUSED, LOG
from tests.support import scenes
from tests.support.doubler import TAP_TWICE, Doubler
from tests.support.receivers import Hook
from tests.support.smtp import Mailbox
from tests.support.waiting import wait_for

PHRASE = "a long enough phrase"
FAILURES = ":is(main, dialog) :is([role=alert], .notice.tone-bad)"
STORIES = {}

pytestmark = pytest.mark.filterwarnings("ignore:get_jwt_config")  # From the provider's own use of Authlib.


def sends(*forms):
    """Each is a route, with what it records after a colon. The story must send exactly these."""

    def register(story):
        STORIES[story] = set(forms)
        return story

    return register


class Person:
    """The admin of a new project, whose browser is behind the doubler."""

    def __init__(self, page, server, doubler):
        self.page, self.server, self.doubler = page, server, doubler
        self.project = server.new_project()
        self.sent = set()
        self.open(self.project.link("admin"))

    def open(self, address):
        path = re.sub(r"^http://[^/]+", "", address)
        self.page.goto(self.doubler.url + (path if path.startswith("/") else f"/p/{self.project.name}/{path}"))

    def fill(self, within=None, **fields):
        for name, value in fields.items():
            (within or self.page).locator(f"[name={name}]:visible").last.fill(value)

    def dialog(self, address, opener):
        self.open(address)
        self.page.locator(f"a[hx-get*='{opener}']").first.dispatch_event("click")
        expect(self.page.get_by_role("dialog")).to_be_visible()

    def decide(self, address, opener, button, records, shows):
        self.dialog(address, opener)
        self.fill(self.page.get_by_role("dialog"), reason="Checked")
        self.twice(self.page.get_by_role("dialog").get_by_role("button", name=button), records, shows)

    def confirm(self, summary, records, shows):
        self.page.locator("summary", has_text=summary).first.click()
        self.twice(self.page.locator("details[open] button"), records, shows)

    def recorded(self):
        entries = self.project.admin.get("/decisions", limit=1000).json["items"]
        return Counter(entry.get("change") or entry["type"] for entry in entries)

    def twice(self, button, records, shows, times=1):
        """Returns the secret that the result shows, if any."""
        page, before = self.page, self.recorded()
        button = page.get_by_role("button", name=button) if isinstance(button, str) else button
        self.doubler.answers.clear()
        page.evaluate("window.isBefore = true")
        if shows:
            button.evaluate(
                "button => button.click()" if button.evaluate("b => b.form.matches('[hx-post]')") else TAP_TWICE
            )
            page.wait_for_function("() => !window.isBefore")
            expect(page.locator("body")).to_contain_text(shows)
        else:
            with page.expect_download():
                button.evaluate(TAP_TWICE)
        wait_for(lambda: len(self.doubler.answers) == 2)
        first, second = self.doubler.answers
        assert first == second
        assert first[0] < 400
        acted, secret = self.recorded(), self.look()
        assert not records or (acted - before)[records] == times, acted - before
        assert set((acted - before).values()) <= {times}, acted - before
        assert page.reload().ok
        assert self.look() == secret
        page.go_back()
        self.look()
        page.go_forward()
        assert self.look() == secret
        assert self.recorded() == acted
        assert len(self.doubler.answers) == 2
        route = resolve(urlsplit(self.doubler.paths[-1]).path).url_name
        self.sent.add(f"{route}:{records}" if records else route)
        return secret

    def look(self):
        """A preview with nothing left to approve has the status 409."""
        self.page.wait_for_load_state()
        expect(self.page.get_by_role("link", name="Afterlog", exact=True)).to_be_visible()
        assert self.page.locator(FAILURES).all_inner_texts() == [], self.page.url
        assert self.page.evaluate("performance.getEntriesByType('navigation')[0].responseStatus") in (200, 409)
        return "".join(self.page.locator("#secret, #shell").all_inner_texts())

    def halt(self, run, agent="shop"):
        scenes.send(
            self.project.agent,
            {"type": "start", "run": run, "agent": agent},
            *scenes.call(run, "book", "book", attempt=1, undo={"tool": "cancel"}),
            {"type": "finish", "run": run, "attempt": 1, "outcome": "halted"},
        )


@sends(
    "note:note",
    "probe:probe",
    "repair:repair",
    "resume:recovery",
    "undo:recovery",
    "pause:pause",
    "close:close",
    "erase:erasure",
    "run-export:exported",
)
def decisions_about_a_run(person, **_):
    page = person.page
    scenes.interrupted(person.project.agent)
    # The ledger asks once by itself, and a person can ask again only when that has been answered.
    probe = wait_for(lambda: person.project.agent.post("/actions/claim", {"agent": "shop"}).text)
    person.project.agent.post(f"/actions/{json.loads(probe)['data']['action']}/result", {"outcome": "unknown"})
    person.decide("runs/order", "/note", "Add the note", "note", "Note added.")
    person.decide("runs/order?step=charge", "/probe", "Send the probe", "probe", "The probe will be sent.")
    page.locator("[name=verdict][value=applied]").check()
    person.fill(reason="Asked the bank")
    person.twice("Mark repaired", "repair", "Repair recorded.")
    person.open("runs/order/resume")
    person.fill(reason="Settled")
    person.twice("Approve resume", "recovery", "Resume approved.")
    for run in ("reversed", "accepted"):
        person.halt(run)
    person.decide("runs/reversed", "/undo", "Approve 1 undo", "recovery", "Undo approved.")
    person.decide("runs/reversed", "/pause", "Pause the run", "pause", "Paused.")
    person.decide("runs/accepted", "/close", "Close the run", "close", "Closed.")
    person.twice("Export", "exported", None)
    person.dialog("runs/accepted", "/erase")
    person.fill(page.get_by_role("dialog"), reason="Asked to")
    page.get_by_label("I understand").check()
    person.twice("Erase for good", "erasure", "Erased")


@sends(
    "incident-owner:incident_taken",
    "incident-owner:incident_given_up",
    "incident-approve:recovery",
    "rollback-plan:recovery",
    "rollback-pause:rollback_paused",
)
def decisions_about_many_runs(person, **_):
    for run in ("a", "b", "c"):
        person.halt(run)
    person.open("incident?agent=shop&cause=halted")
    person.twice("I'm on it", "incident_taken", "You are on it.")
    person.twice("Give it up", "incident_given_up", "Nobody is on it now.")
    person.fill(reason="The deploy is over")
    person.twice("Resume 3 runs", "recovery", "Resume approved for 3 runs.", times=3)
    person.halt("d", "pricer")
    person.open("rollbacks/new?agent=pricer")
    person.fill(reason="Wrong prices")
    person.twice("Approve 1 undo", "recovery", "Rollback approved.")
    person.decide(person.page.url, "/pause", "Pause the rollback", "rollback_paused", "Paused")


@sends("settings-rules:rules_set", "decline:decline")
def a_second_person(person, **_):
    person.open("settings/rules")
    person.page.get_by_label("A second person").check()
    person.twice("Save the rules", "rules_set", "The rules were saved.")
    person.halt("order")
    scenes.recover(person.project.operator, "order", "compensate")
    person.decide("", "/decline", "Decline", "decline", "Declined")


@sends(
    "gates-edit:gate_set",
    "gates-edit:gate_removed",
    "approvals-decide:verdict",
    "gates-stop:stop_made",
    "gates-lift:stop_lifted",
)
def gates_and_stops(person, **_):
    page = person.page
    person.open("gates/edit")
    person.fill(name="ask", tool="wire", reason="Large sums")
    person.twice("Try it on recent writes", None, "Nothing is saved yet.")
    person.sent.clear()
    person.twice("Save the gate", "gate_set", "The gate ask is in force.")
    asked = {"type": "intent", "run": "r", "attempt": 1, "tool": "wire"}
    scenes.send(person.project.agent, {"type": "start", "run": "r"}, asked)
    person.open("approvals")
    person.fill(reason="Expected")
    person.twice("Approve", "verdict", "1 call approved.")
    person.open("gates/edit?name=ask")
    person.fill(why="Not needed")
    person.twice("Remove the gate", "gate_removed", "The gate ask was removed.")
    person.open("gates/stop")
    person.fill(reason="A bad deploy")
    person.twice("Stop them now", "stop_made", "The stop is in force.")
    person.open(page.get_by_role("link", name="Lift the stop").get_attribute("href"))
    person.fill(reason="Mended")
    person.twice("Lift the stop", "stop_lifted", "The stop was lifted.")


@sends(
    "first-key:key_created",
    "upload:log_imported",
    "audit-export:exported",
    "audit-seal",
    "audit-verify",
    "settings-new-project",
)
def a_new_project(person, **_):
    page = person.page
    assert "AFTERLOG_KEY=al_" in person.twice("Create an agent key", "key_created", "Keep this key now")
    person.open("upload")
    page.get_by_label("Log file").set_input_files({"name": "log.jsonl", "mimeType": "text/plain", "buffer": LOG})
    person.twice("Import the log", "log_imported", "new event")
    expect(page.get_by_text("new event")).to_be_visible()
    person.open("audit")
    person.twice("Seal now and download", None, None)
    person.twice("Export the project", "exported", None)
    wait_for(lambda: page.reload() and page.get_by_role("button", name="Verify now").is_enabled())
    person.twice("Verify now", None, "Audit")
    person.open("settings/new-project")
    person.fill(name=f"beside-{person.project.name}")
    person.twice("Create the project", None, "Send your first run")


@sends(
    *(f"settings-keys:key_{did}" for did in ("created", "revoked")),
    *(f"settings-members:{did}" for did in ("invited", "invitation_withdrawn", "member_set", "member_removed")),
)
def keys_and_members(person, **_):
    page, viewer = person.page, person.project.users["viewer"]
    person.open("settings/keys")
    key = person.twice("Create the key", "key_created", "The new key")
    person.confirm(f"Revoke {key[:12]}", "key_revoked", "no longer works")
    person.open("settings/members")
    person.fill(label="night shift")
    assert "/join/" in person.twice("Make an invitation link", "invited", "The invitation link")
    person.twice("Withdraw", "invitation_withdrawn", "The invitation was withdrawn.")
    page.get_by_label(f"Role of {viewer}").select_option("operator")
    person.twice(f"Save the role of {viewer}", "member_set", "now has the role operator")
    person.confirm(f"Remove {viewer}", "member_removed", "was removed")


@sends(
    *(f"settings-executors:executor_{did}" for did in ("added", "replaced", "tested", "removed")),
    *(f"settings-undos:{did}" for did in ("default_undo_named", "default_undo_removed", "request_removed")),
    *(f"settings-alerts:channel_{did}" for did in ("added", "tested", "changed", "removed")),
    "settings-request:request_set",
)
def executors_undos_and_channels(person, **_):
    with Hook() as hook:
        hook.reply = b'{"outcome": "ok"}'
        for did in ("added", "replaced"):
            person.open("settings/executors")
            person.fill(agent="shop", url=hook.url)
            assert person.twice("Add the executor", f"executor_{did}", "The signing secret").startswith("whsec_")
        person.twice("Test call", "executor_tested", "The executor answered")
        person.confirm("Remove", "executor_removed", "The executor was removed.")
        person.open("settings/alerts")
        person.fill(url=hook.url)
        person.twice("Add the channel", "channel_added", "Send a test to be sure")
        person.twice("Send a test", "channel_tested", "The test reached")
        assert len(hook.messages) == 2
        person.page.get_by_label("Reminders of").select_option("5")
        person.twice(person.page.locator("[value=remind]"), "channel_changed", "Saved the reminders")
        person.confirm("Remove", "channel_removed", "Removed")
        person.open("settings/undos/request")
        person.fill(subject="book", url=hook.url, reason="No executor")
        person.twice("Save the request", "request_set", "The request was saved.")
    person.open("settings/undos")
    person.confirm("Delete", "request_removed", "The request was deleted.")
    person.fill(tool="ship", undo="recall")
    person.twice("Save the undo", "default_undo_named", "The default undo was saved.")
    person.confirm("Remove", "default_undo_removed", "The default undo was removed.")


@sends(
    *("join:invitation_accepted", "sign-out", "sign-in", "forgot", "reset:password_set"),
    *(f"account:{did}" for did in ("email_set", "password_set", "identity_connected")),
)
def an_account(person, mailbox):
    page = person.page
    person.open("settings/members")
    person.fill(label="night shift")
    link = person.twice("Make an invitation link", "invited", "The invitation link")
    person.sent.clear()
    page.locator("summary", has_text=person.project.users["admin"]).first.click()
    person.twice("Sign out", None, "No password, or forgot it?")
    person.open(link)
    person.fill(username="night", password=PHRASE)
    person.twice("Create the account and join", "invitation_accepted", "Send your first run")

    person.open("/account")
    person.fill(email="night@example.com", password=PHRASE)
    person.twice("Save the address", "email_set", "The address was saved.")
    person.fill(page.locator("form").first, password=PHRASE, new_password1=PHRASE * 2, new_password2=PHRASE * 2)
    person.twice("Save the password", "password_set", "The password was saved")
    provider = page.request.get(f"{person.doubler.url}/sso", max_redirects=0).headers["location"]
    person.open(urllib3.request("POST", provider, fields={"sub": "sub-1"}, redirect=False).headers["Location"])
    person.fill(page.locator("form").first, password=PHRASE * 2)
    person.twice("Connect them", "identity_connected", "Single sign-on is connected.")

    page.context.clear_cookies()
    person.open("/reset")
    person.fill(email="night@example.com")
    person.twice("Mail me a link", None, "expect a link")
    [mail] = mailbox.messages
    person.open(re.search(r"http\S+/reset/\S+", mail.get_content())[0])
    person.fill(new_password1=PHRASE * 3, new_password2=PHRASE * 3)
    person.twice("Set it and sign in", "password_set", "Send your first run")
    page.context.clear_cookies()
    person.open("/sign-in")
    person.fill(username="Night", password=PHRASE * 3)
    person.twice("Sign in", None, "Send your first run")


@pytest.fixture(scope="module")
def world(running_server):
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        provider, mailbox = stack.enter_context(run_server_in_thread()), stack.enter_context(Mailbox())
        sso = {"ISSUER": f"http://127.0.0.1:{provider.server_port}", "CLIENT_ID": "afterlog", "CLIENT_SECRET": "s"}
        env = {f"AFTERLOG_OIDC_{name}": value for name, value in sso.items()}
        yield stack.enter_context(running_server(EMAIL_URL=f"smtp://{mailbox.address}", **env)), mailbox


@pytest.mark.extended
@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.__name__)
def test_a_form_that_is_sent_twice_acts_once_and_shows_its_success(world, page, story):
    server, mailbox = world
    with Doubler(server.port) as doubler:
        person = Person(page, server, doubler)
        story(person, mailbox=mailbox)
    assert person.sent == STORIES[story]


def test_no_form_is_left_out():
    """Those two lists have every route that takes a POST, or their own test fails."""
    covered = set().union(*STORIES.values())
    forms = {f"{way}:{records}" for way, records, _ in ACTS} | set(EXCUSED)
    left_out = {form for form in forms if not form.startswith(("/", "afterlog "))} - covered
    assert {form for form in left_out if form.partition(":")[0] not in covered} == set()
