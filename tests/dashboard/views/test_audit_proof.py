"""The top of the Audit page, and the routes that give out exports and seals."""

import io
import json

import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client
from playwright.sync_api import expect

from ledger.accounts import api_keys, users
from ledger.audit import erase, keyring, scheduled_verify, seal_copies, seals
from ledger.core.rules.recovery import decisions
from ledger.decisions import single
from ledger.models import Event
from tests.support import scenes
from tests.support.pages import words

AUDIT = "/p/shop/audit"


@pytest.fixture
def viewer(site, settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path
    site.begin()
    single.decide(site.run(), decisions.note, "oncall", "Asked the bank")
    return site.person("viewer")


@pytest.fixture
def api(site, viewer):
    return Client(headers={"Authorization": f"Bearer {api_keys.create_key(site.project, 'viewer', 'test')}"})


def verified(folder, seal, export):
    (folder / "seal.json").write_bytes(seal.getvalue())
    (folder / "export.jsonl").write_bytes(export.getvalue())
    said = io.StringIO()
    call_command("verify", "--file", folder / "export.jsonl", "--seal", folder / "seal.json", stdout=said)
    return said.getvalue()


def verify(site, viewer):
    assert "Verifying…" in words(viewer.post(f"{AUDIT}/verify", follow=True))
    scheduled_verify.carry_out(site.project.pk)
    return words(viewer.get(AUDIT))


@pytest.mark.parametrize(
    ("url", "act"), [(f"{AUDIT}/export", "the project"), ("/p/shop/runs/order/export", "run order")]
)
def test_a_viewers_seal_and_an_admins_export_verify_elsewhere(site, viewer, tmp_path, url, act):
    seal, export = viewer.post(f"{AUDIT}/seal"), site.person("admin").post(url)

    assert seal["Content-Disposition"] == 'attachment; filename="shop-seal-1.json"'
    assert export.streaming
    assert "is intact" in verified(tmp_path, seal, export)
    assert f"admin-of-shop exported {act}." in words(viewer.get(AUDIT))


def test_the_api_gives_seals_newest_first_and_an_export_that_agrees_with_them(site, api, tmp_path):
    made = [api.post("/api/v1/seals") for _ in range(3)]
    first = api.get("/api/v1/seals", {"limit": 2}).json()
    rest = api.get("/api/v1/seals", {"cursor": first["next"]}).json()

    assert first["items"] + rest["items"] == [one.json() for one in reversed(made)]
    key = api_keys.create_key(site.project, "admin", "test", users.ensure_user("auditor"))
    api = Client(headers={"Authorization": f"Bearer {key}"})
    assert "agree with seal 3" in verified(tmp_path, made[-1], api.get("/api/v1/export"))
    assert json.loads(api.get("/api/v1/export?run=order").getvalue().splitlines()[0])["run"] == "order"
    assert api.get("/api/v1/export?run=nowhere").status_code == 404
    exports = [one for one in api.get("/api/v1/decisions").json()["items"] if one["change"] == "exported"]
    assert [(one["actor"], one["details"]) for one in exports] == [("auditor", {"run": "order"}), ("auditor", {})]


def test_the_page_says_what_is_unsealed_unverified_and_not_copied(site, viewer, settings, tmp_path):
    bare = words(viewer.get(AUDIT))
    for said in ("Not verified yet", "No seal yet 2 chains have events", "None is sent elsewhere", "could rewrite"):
        assert said in bare

    settings.AFTERLOG_SEAL_FOLDER = tmp_path / "share" / "seals"
    seals.seal(site.project)
    seal_copies.send(site.project)
    assert "The folder is failing It has taken no seal yet. Cannot write" in words(viewer.get(AUDIT))

    (tmp_path / "share").mkdir()
    seal_copies.send(site.project)
    shown = verify(site, viewer)
    for said in ("Intact", f"{Event.objects.count()} events in 2 chains", "Every event is sealed", "up to number 1"):
        assert said in shown
    assert "failed verification" not in viewer.get("/p/shop/runs").text


def test_a_command_in_a_caveat_is_set_as_code(site, viewer):
    assert "`" not in verify(site, viewer)
    assert "<code>afterlog verify --seal</code>" in viewer.get(AUDIT).text


def test_a_failed_verification_is_on_every_page_even_if_the_record_cannot_be_read(site, viewer):
    run = site.run()
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO ledger_event (run_id, seq, project_id, type, actor, recorded_at, milestone, decision, hash,"
            " record) VALUES (%s, %s, %s, 'note', 'oncall', 1, false, true, '0', 'no JSON')",
            [run.pk, run.seq + 1, site.project.pk],
        )

    shown = verify(site, viewer)

    assert "The record failed verification" in shown
    assert scheduled_verify.latest(site.project).problems[0] in shown
    assert "cannot be read" in shown
    assert "Intact" not in shown
    for url in ("/p/shop/", "/p/shop/runs", "/p/shop/abort-budget"):
        assert "record failed verification" in viewer.get(url).text


def test_without_the_key_no_seal_is_made_and_the_record_can_still_be_exported(site, viewer, api, tmp_path):
    seals.seal(site.project)
    (tmp_path / keyring.FILE).unlink()

    assert "This server cannot seal. Seal 1 was signed" in words(viewer.post(f"{AUDIT}/seal", follow=True))
    refusal = api.post("/api/v1/seals")
    assert (refusal.status_code, refusal.json()["code"]) == (409, "cannot_seal")
    assert b"Asked the bank" in site.person("admin").post(f"{AUDIT}/export").getvalue()


def test_an_erased_reason_and_preview_say_so(site, viewer, api):
    site.finish("halted")
    run = site.run()
    single.approve(run, "lead", "Asked the bank", "resume", "all", single.preview(run, "resume").digest)
    erase.erase_run(site.run(), "lead", "On request")

    listed, table = words(viewer.get(AUDIT)), viewer.get(f"{AUDIT}.csv").getvalue().decode()

    assert "lead erased the values of run order. On request" in listed
    assert "added a note to run order. The reason was erased." in listed
    assert "The reason and the preview were erased" in words(viewer.get("/p/shop/runs/order/approved"))
    assert table.count('"(erased)"') == 2
    assert "Asked the bank" not in listed + table
    assert [one["erased"] for one in api.get("/api/v1/decisions?run=order").json()["items"]] == [False, True, True]


@pytest.mark.extended
def test_in_a_browser_the_key_opens_the_page_and_a_workers_verdict_arrives_by_itself(page, server):
    project = server.new_project()
    scenes.interrupted(project.agent)
    scenes.repair(project.operator)
    scenes.recover(project.operator, "order", "compensate")
    page.goto(project.link("viewer"))

    page.keyboard.press("t")
    page.get_by_role("link", name="See what was approved").click()
    expect(page.get_by_role("dialog")).to_contain_text("Undo everything")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Verify now").click()

    expect(page.locator("#chains")).to_contain_text("Intact when last verified")
    expect(page.locator("#chains")).not_to_contain_text("Verifying")
