"""What is kept of a form's answer, for whom, and for how long."""

import pytest
from django.db.models import F
from django.test import Client

from dashboard.sending import once
from ledger.accounts import submissions
from ledger.models import Event, Key, Submission
from tests.support.pages import hidden, secret, words

KEYS, NEW_KEY = "/p/shop/settings/keys", {"do": "create", "role": "agent"}
BROWSER = {"enforce_csrf_checks": True, "headers": {"Accept": "text/html"}}


@pytest.fixture
def admin(site):
    return site.person("admin", **BROWSER)


def filled(page, **fields):
    return fields | {"csrfmiddlewaretoken": hidden(page, "csrfmiddlewaretoken")}


def pass_time(seconds):
    Submission.objects.update(keep_answer_until=F("keep_answer_until") - seconds, keep_until=F("keep_until") - seconds)


def test_the_same_fields_from_a_page_that_was_opened_again_are_a_new_form(admin):
    page, keys = admin.get(KEYS), set()
    for _ in range(2):
        page = admin.post(KEYS, filled(page, **NEW_KEY), follow=True)
        keys.add(secret(page))
    keys.add(secret(admin.post(KEYS, filled(admin.get(page.redirect_chain[0][0]), **NEW_KEY), follow=True)))
    assert len(keys) == Key.objects.count() == 3


def test_a_secret_is_shown_only_to_its_browser_while_signed_in_and_is_not_stored_in_clear(site, admin):
    address = admin.post(KEYS, filled(admin.get(KEYS), **NEW_KEY)).url
    key = secret(admin.get(address))
    row = Submission.objects.get()
    assert key not in row.answer
    assert address.partition("=")[2] not in repr(vars(row))
    assert submissions.answer(row.digest) is submissions.NoAnswer.UNSENT

    elsewhere = site.person("admin", **BROWSER)
    elsewhere.get(KEYS)
    assert key not in elsewhere.get(address).text
    admin.post("/sign-out", filled(admin.get(KEYS)))
    assert admin.get(address).url == f"/sign-in?next={KEYS}"


def test_once_its_answer_is_forgotten_a_form_still_does_not_act_again(admin):
    form = filled(admin.get("/p/shop/start"))
    address = admin.post("/p/shop/start/key", form).url
    pass_time(submissions.ANSWER_SECONDS)
    assert admin.get(address).url == "/"
    submissions.forget_old()
    assert Submission.objects.get().answer == ""

    again = admin.post("/p/shop/start/key", form, headers={"Referer": "http://testserver/p/shop/start"}, follow=True)
    assert "had been sent already" in again.text
    assert Key.objects.count() == 1
    pass_time(15 * 86400)
    submissions.forget_old()
    assert not Submission.objects.exists()


def test_an_answer_that_is_opened_later_says_that_it_is_not_the_present(admin, monkeypatch):
    address = admin.post(KEYS, filled(admin.get(KEYS), **NEW_KEY)).url
    monkeypatch.setattr("dashboard.sending.answers._FRESH_SECONDS", 0)
    assert f'<a href="{KEYS}">See the page as it is now' in admin.get(address).text


def test_a_refused_form_can_be_reloaded_with_what_was_typed(admin):
    address = admin.post(KEYS, filled(admin.get(KEYS), **NEW_KEY, label="the pager", agent="*")).url
    for _ in range(2):
        page = admin.get(address)
        assert page.status_code == 422
        assert 'value="the pager"' in page.text


def test_a_form_whose_server_died_is_not_carried_out_again_and_says_so(admin, monkeypatch):
    form = filled(admin.get(KEYS), **NEW_KEY)
    admin.post(KEYS, form)
    Submission.objects.update(is_answered=False, answer="")
    monkeypatch.setattr(once, "PATIENCE", 0)
    assert "See whether the form took effect" in words(admin.post(KEYS, form, follow=True))
    assert Key.objects.count() == 1


def test_a_second_tap_after_signing_in_has_changed_the_cookies_is_still_a_success(site, admin, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    members = "/p/shop/settings/members"
    link = secret(admin.post(members, filled(admin.get(members), do="invite", label="x", role="viewer"), follow=True))
    newcomer, other = Client(**BROWSER), Client(**BROWSER)
    form = filled(newcomer.get(link), username="night", password="a long enough phrase")
    assert [newcomer.post(link, form)["Location"] for _ in range(2)] == ["/p/shop/"] * 2
    assert newcomer.get(link).url == "/p/shop/"

    other.get("/sign-in")
    other.post(link, form)
    assert other.get("/account").status_code == 302
    assert other.get(link).status_code == 404


def test_a_later_press_of_export_is_another_export(admin):
    form = filled(admin.get("/p/shop/audit"))
    for wait in (0, once.DOWNLOAD_SECONDS, 0):
        assert b"project_created" in admin.post("/p/shop/audit/export", form).getvalue()
        pass_time(wait)
    assert Event.objects.filter(record__contains='"exported"').count() == 2


@pytest.mark.parametrize(
    ("came_from", "wanted"), [("http://testserver/p/shop/gates", "/p/shop/gates"), ("http://x//x/", "/"), ("//[", "/")]
)
def test_a_form_sent_after_the_session_ended_leads_back_to_its_page(site, came_from, wanted):
    assert Client().post("/p/shop/gates/stop", headers={"Referer": came_from}).url == f"/sign-in?next={wanted}"
