import re
from html import unescape

import pytest

from ledger.core.rules.recovery import decisions
from ledger.decisions import bulk, single
from ledger.models import Event, Project, Run
from ledger.reads import incidents
from ledger.reads.incidents import Section
from tests.support.pages import Site, hidden, words

PAGE = "/p/shop/incident?agent=packer&cause=lease_expired"


@pytest.fixture
def deploy(site):
    """Three runs that went silent between steps, and one during a write."""
    for name in ("a", "b", "c"):
        site.begin(name, title="A private title")
        site.lapse(name)
    site.kill("killed")


def submit(client, page, **fields):
    action = re.search(r'id="going" [^>]*action="([^"]*)"', page.text)[1].replace("&amp;", "&")
    form = {"plan": hidden(page, "plan"), "digests": hidden(page, "digests"), "reason": "The deploy is over"}
    return client.post(action, form | fields, follow=True)


def statuses(site, *names):
    return [site.run(name).status for name in names]


def test_runs_fold_by_agent_and_cause_into_the_section_of_the_worst(site, deploy, operator):
    site.begin("halted")
    site.finish("halted", "halted", reason="A private reason")
    site.begin("other", writes=(), agent="sorter")
    site.lapse("other")
    site.send({"type": "receipt", "run": "seen", "step": "pay", "tool": "pay", "outcome": "unknown"})

    assert [(one.section, one.sentence) for one in incidents.current(site.project)] == [
        (
            Section.UNKNOWN,
            "4 runs of packer went silent; 1 has an effect that is unknown or disputed, and 3 can be resumed.",
        ),
        (Section.UNKNOWN, "1 run of an unnamed agent has a step in doubt."),
        (Section.HALF_DONE, "1 run of packer halted; no step blocks it from resuming."),
        (Section.SAFE, "1 run of sorter went silent; no step blocks it from resuming."),
    ]
    inbox = operator.get("/p/shop/")
    assert inbox.text.count("data-row>") == 4
    assert "4 runs of packer All went silent" in words(inbox, 'id="unknown"', "</section>")
    for one in incidents.current(site.project):
        assert one.subject in words(operator.get(one.path))


def test_safe_runs_go_with_one_reason_and_a_blocked_one_stays_and_says_why(site, deploy, operator):
    page = operator.get(PAGE)
    assert "6 steps: charge × 3, mail × 3" in words(page)  # noqa: RUF001

    after = submit(operator, page)

    assert statuses(site, "a", "b", "c", "killed") == ["resuming"] * 3 + ["interrupted"]
    assert "Resume approved for 3 runs." in after.text
    assert "killed charge may or may not have happened" in words(after, 'id="staying"')
    assert list(Event.objects.filter(type="recovery").values_list("actor", flat=True)) == ["operator-of-shop"] * 3


def test_a_run_that_changed_was_left_out_or_came_later_is_not_approved(site, deploy, operator):
    page = operator.get(PAGE)
    single.decide(site.run("a"), decisions.repair, "colleague", "It never happened", "label", "not_applied")
    site.begin("later")
    site.lapse("later")

    after = submit(operator, page, leave=site.run("b").pk)

    assert statuses(site, "a", "b", "c", "later") == ["interrupted", "interrupted", "resuming", "interrupted"]
    assert after.status_code == 409
    assert "changed since that preview" in words(after, 'id="rejected"', "</section>")
    assert "colleague" in words(after, 'id="rejected"', "</section>")
    assert f'value="{site.run("b").pk}" aria-label="Leave out A private title" checked' in after.text


def test_the_second_of_two_people_is_told_who_acted(site, deploy, operator):
    admin = site.person("admin")
    theirs = admin.get(PAGE)
    submit(operator, operator.get(PAGE))
    assert words(submit(admin, theirs)).count("The last to act was operator-of-shop") == 3
    assert Event.objects.filter(type="recovery").count() == 3


@pytest.mark.parametrize("fields", [{"reason": " "}, {"digests": "1:a nonsense"}, {"plan": "erase"}])
def test_a_bad_form_approves_nothing(deploy, operator, fields):
    assert submit(operator, operator.get(PAGE), **fields).status_code == 422
    assert not Event.objects.filter(type="recovery").exists()


def test_a_bulk_undo_waits_for_a_second_person_where_the_project_asks_for_one(site, deploy, operator):
    Project.objects.update(second_person=True)
    first = submit(operator, operator.get(PAGE + "&plan=all"))
    assert "3 runs wait for a second person" in first.text
    assert statuses(site, "a", "b", "c") == ["interrupted"] * 3

    admin = site.person("admin")
    submit(admin, admin.get(PAGE + "&plan=all"))
    assert statuses(site, "a", "b", "c", "killed") == ["compensating"] * 3 + ["interrupted"]


def test_trying_failed_undos_again_keeps_each_runs_own_scope(site, deploy, operator):
    for name, step in (("a", "label"), ("b", "reserve")):
        run = site.run(name)
        single.approve(run, "oncall", "Wrong", "compensate", [step], single.preview(run, "compensate", [step]).digest)
        site.execute("error")
    page = operator.get("/p/shop/incident?agent=packer&cause=recovery_failed")
    assert "2 runs can be undone" in words(page)
    submit(operator, page)
    assert {site.execute()["call"]["tool"] for _ in "ab"} == {"unlabel", "unreserve"}
    assert [site.run(name).standing for name in "ab"] == [1, 1]


def test_rows_selected_in_the_inbox_are_decided_together(site, deploy, operator):
    for name in ("chosen", "passed"):
        site.begin(name, agent=name)
        site.lapse(name)
    selection = {"incident": ["lease_expired:packer", "\0"], "run": [site.run("chosen").pk, "9" * 30, "x"]}
    submit(operator, operator.get("/p/shop/incident", selection))
    assert statuses(site, "a", "chosen", "passed") == ["resuming", "resuming", "interrupted"]


def test_another_projects_runs_can_be_neither_selected_nor_approved(site, deploy, operator):
    page = operator.get(PAGE)
    rival = Site("rival").person("admin")
    assert "A private title" not in rival.get("/p/rival/incident", {"run": site.run("a").pk}).text
    rival.post("/p/rival/incident/approve", {"plan": "resume", "digests": hidden(page, "digests"), "reason": "Mine"})
    assert statuses(site, "a") == ["interrupted"]


def test_a_viewer_sees_the_runs_and_no_form(site, deploy):
    page = site.person("viewer").get(PAGE)
    assert "killed The agent went silent during charge" in words(page)
    assert "<form" not in page.text.partition("<main")[2].partition("</main>")[0]


@pytest.mark.extended
def test_a_thousand_runs_fit_one_form_and_the_rest_follow(site, operator):
    names = [f"r{number}" for number in range(bulk.MOST_RUNS + 1)]
    site.send(*({"type": "start", "run": name, "agent": "packer"} for name in names))
    site.send(*({"type": "finish", "run": name, "attempt": 1, "outcome": "failed"} for name in names))
    page = operator.get("/p/shop/incident?agent=packer&cause=failed")
    assert "1 more run will be shown" in words(page)
    assert "Resume 1 run" in words(submit(operator, page))
    assert Run.objects.filter(status="resuming").count() == bulk.MOST_RUNS


def test_an_active_run_with_an_unknown_receipt_is_told_by_its_step(site, operator):
    site.begin()
    site.send({"type": "intent", "run": "order", "attempt": 1, "step": "charge", "tool": "charge"})
    site.send({"type": "receipt", "run": "order", "attempt": 1, "step": "charge", "outcome": "unknown"})

    said = words(operator.get("/p/shop/incident?agent=packer&cause=in_doubt"))
    assert "charge is in doubt" in said
    assert "The run is active" not in said


def test_settling_a_step_leads_back_to_the_incident_and_to_nowhere_else(site, deploy, operator):
    link = unescape(re.search(r'href="([^"]*)#repair">Settle', operator.get(PAGE).text)[1])
    page = operator.get(link)
    assert "Back to the incident" in words(page)
    assert hidden(operator.get(unescape(re.search('data-live="([^"]*)"', page.text)[1])), "back") == PAGE

    form = {"verdict": "applied", "reason": "Asked the bank", "back": hidden(page, "back")}
    assert operator.post("/p/shop/runs/killed/repair?step=charge", form).url == PAGE
    elsewhere = operator.get("/p/shop/runs/killed?back=//example.com/")
    assert "Back to the incident" not in words(elsewhere)
    assert "One of 4 runs of packer that went silent" in words(elsewhere)
