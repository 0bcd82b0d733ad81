from html import escape

import pytest

from ledger.audit import erase, export
from ledger.core.secret_names import MASK
from tests.support.forgery import verify_ledger
from tests.support.pages import words
from tests.support.scenes import call

RUN, RULES = "/p/shop/runs/order", "/p/shop/settings/rules"
TEMPLATE = "https://traces.example/trace/{trace_id}?span={span_id}"


@pytest.fixture
def admin(site):
    return site.person("admin")


def save(admin, template):
    return admin.post(RULES, {"do": "save", "pickup_seconds": 900, "trace_url": template})


def test_the_panel_shows_the_messages_as_masked_text_until_they_are_erased(site, operator):
    asked = "<b>Refund</b> me with sk-ant-abcdefghijklmnop. " + "Please. " * 2_000
    site.send(*call("order", "a", context={"user_message": asked, "model_message": "At once."}))
    shown = words(operator.get(RUN, {"step": "a"}), 'id="context"', 'id="handles"')
    assert shown.startswith(f"What the model was asked <b>Refund</b> me with {MASK}. Please.")
    assert "Read on" in shown
    assert "What the model said At once." in shown
    whole = operator.get(f"{RUN}/value", {"step": "a", "part": "user_message"}).text
    assert (whole.endswith("… [cut]"), "sk-ant" in whole) == (True, False)

    erase.erase_run(site.run(), "oncall", "Asked for")
    shown = words(operator.get(RUN, {"step": "a"}))
    assert ("At once" in shown, "The messages that led to it were erased" in shown) == (False, True)


def test_a_step_and_its_run_link_to_their_trace_once_an_admin_has_said_where(site, admin):
    site.send(*call("order", "a", context={"trace_id": 'a/b?"{span_id}', "span_id": "c&d"}), *call("order", "b"))
    assert 'id="trace"' not in admin.get(RUN, {"step": "a"}).text
    save(admin, TEMPLATE)
    trace = "https://traces.example/trace/a%2Fb%3F%22%7Bspan_id%7D?span="
    assert f'href="{trace}c%26d"' in admin.get(RUN, {"step": "a"}).text
    assert f'href="{trace}"' in admin.get(RUN).text
    assert "Open its trace" not in admin.get(RUN, {"step": "b"}).text
    assert f"traces open at {TEMPLATE}" in words(admin.get("/p/shop/audit"))


@pytest.mark.parametrize(
    "template",
    [
        "javascript://traces.example/{trace_id}",
        "//traces.example/{trace_id}",
        "https://{trace_id}.example/{trace_id}",
        "https://traces.example{trace_id}",
        "https://me:secret@traces.example/{trace_id}",
        "https://traces.example:99999/{trace_id}",
        "https://traces.example/",
        "https://traces.example/{trace_id}/{run}",
    ],
)
def test_a_template_that_is_no_plain_address_of_a_trace_is_refused(site, admin, template):
    page = save(admin, template)
    site.project.refresh_from_db()
    assert (page.status_code, site.project.trace_url) == (422, "")
    assert f'value="{escape(template)}"' in page.text


def test_an_export_has_a_message_once_and_the_ledger_verifies(site):
    for step in "ab":
        site.send(*call("order", step, context={"user_message": "Refund me."}))
    exported = "".join(export.export(site.project, "oncall"))
    assert (exported.count("Refund me."), verify_ledger("shop").problems) == (1, [])
