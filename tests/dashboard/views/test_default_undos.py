"""From the Settings page to an executor's claim."""

import pytest

from dashboard.links import run_url
from ledger.audit import rebuild
from ledger.core.errors import Refused
from ledger.decisions import single
from ledger.delivery import actions, default_undos
from ledger.models import Event
from tests.support.pages import Site, hidden, words

PAGE = "/p/shop/settings/undos"
SEAT = {"flight": "HAT1", "seat": "4C"}


def logged(site, **steps):
    for name, declared in steps.items():
        step = {"run": "order", "step": name}
        site.send(
            {"type": "intent", "record": True, "agent": "packer", "tool": "book", **step, **declared},
            {"type": "receipt", "outcome": "ok", **step},
        )
    site.send({"type": "finish", "run": "order", "outcome": "idle", "from_log": True})


def plan(site):
    return {item.step: item.action for item in single.preview(site.run(), "compensate").steps}


def approve(site):
    digest = single.preview(site.run(), "compensate").digest
    single.approve(site.run(), "oncall", "Wrong flight", "compensate", "all", digest)


def test_a_step_logged_earlier_is_undone_by_the_default_that_was_approved(site, operator):
    logged(site, first={"args": SEAT}, second={"args": {"seat": "9A"}})
    assert set(plan(site).values()) == {"manual"}
    admin = site.person("admin")
    assert "book is undone by cancel" in words(
        admin.post(PAGE, {"do": "add", "tool": "book", "undo": "cancel"}, follow=True)
    )

    call = 'cancel(flight="HAT1", seat="4C")'
    assert call in words(operator.get(run_url(site.run(), step="first")))
    preview = operator.get(run_url(site.run(), "undo"))
    assert call in words(preview)
    assert "the default undo for this tool" in words(preview)
    operator.post(run_url(site.run(), "undo"), {"reason": "Wrong flight", "digest": hidden(preview, "digest")})

    admin.post(PAGE, {"do": "add", "tool": "book", "undo": "something_else"})
    assert site.execute()["call"] == {"tool": "cancel", "args": {"seat": "9A"}}
    assert "There are none yet" in words(admin.post(PAGE, {"do": "remove", "tool": "book"}, follow=True))
    assert site.execute()["call"] == {"tool": "cancel", "args": SEAT}
    assert site.run().status == "compensated"
    assert call in words(operator.get(run_url(site.run(), step="first")))
    changes = Event.objects.filter(type="config", record__contains="default_undo_")
    assert [event.actor for event in changes] == ["admin-of-shop"] * 3
    assert rebuild.rebuild(check=False) == []


def test_changing_the_default_makes_a_preview_stale(site):
    logged(site, first={"args": SEAT})
    default_undos.name(site.project, "book", "cancel", "admin")
    digest = single.preview(site.run(), "compensate").digest
    default_undos.name(site.project, "book", "delete_account", "admin")
    with pytest.raises(Refused) as refusal:
        single.approve(site.run(), "oncall", "Wrong flight", "compensate", "all", digest)
    assert refusal.value.code == "stale_preview"
    assert actions.claim(site.project, "packer") is None


def test_a_default_serves_only_a_reversible_write_with_whole_arguments_and_no_undo_of_its_own(site):
    default_undos.name(site.project, "book", "cancel", "admin")
    default_undos.name(Site("rival").project, "pay", "refund", "admin")
    logged(
        site,
        unknown={},
        cut={"args": {"truncated": '{"fl', "bytes": 9_000_000}},
        final={"args": SEAT, "effect": "irreversible"},
        other={"args": SEAT, "tool": "pay"},
        own={"args": SEAT, "undo": {"tool": "release"}},
    )
    assert plan(site) == {"unknown": "manual", "cut": "manual", "final": "stays", "other": "manual", "own": "undo"}
    approve(site)
    assert site.execute()["call"] == {"tool": "release"}


def test_after_a_failed_undo_the_next_approval_takes_the_setting_as_it_is_then(site):
    logged(site, first={"args": SEAT})
    default_undos.name(site.project, "book", "cancle", "admin")
    approve(site)
    failed = site.execute("error", "No such tool")
    default_undos.remove(site.project, "book", "admin")
    assert plan(site) == {"first": "manual"}
    default_undos.name(site.project, "book", "cancel", "admin")
    approve(site)
    again = site.execute()
    assert again["call"]["tool"] == "cancel"
    assert again["idempotency_key"] != failed["idempotency_key"]


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"do": "add", "tool": "book", "undo": "book"}, "would repeat it"),
        ({"do": "add", "tool": "a\u202eb", "undo": "cancel"}, "printable"),
        ({"do": "remove", "tool": "book"}, "no default undo for book"),
    ],
)
def test_a_bad_change_is_explained_and_not_kept(site, form, cause):
    response = site.person("admin").post(PAGE, form)
    assert (response.status_code, cause in words(response)) == (422, True)
    assert not default_undos.of(site.project)


def test_an_operator_cannot_name_one(operator):
    assert operator.post(PAGE, {"do": "add", "tool": "book", "undo": "cancel"}).status_code == 403
