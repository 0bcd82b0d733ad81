"""Every address is taken from the URL patterns, so a new page is tested, as one that decides, the day it is added."""

import pytest
from django.test import Client
from django.urls import URLResolver, reverse

from dashboard import urls
from ledger.accounts import api_keys
from ledger.models import Event, Key, Rollback
from tests.support.pages import Site, words
from tests.support.scenes import call

OPEN = {"home", "sign-in", "sign-out", "link", "join", "sso", "sso-callback", "account", "forgot", "reset"}
READING = {"overview", "abort-budget", "abort-budget-csv", "inbox", "incident", "start", "runs", "run", "value"}
READING |= {"audit", "audit-csv", "approved", "audit-verify", "audit-seal"}
READING |= {"report", "gates", "approvals", "rollbacks", "rollback", "resource"}
FORM = {"reason": "Because", "verdict": "applied", "digest": "0"}


def patterns(found, parameters=()):
    for pattern in found:
        names = (*parameters, *pattern.pattern.converters)
        if isinstance(pattern, URLResolver):
            yield from patterns(pattern.url_patterns, names)
        else:
            yield pattern.name, names


PAGES = {name: parameters for name, parameters in patterns(urls.urlpatterns) if name not in OPEN}
every_page = pytest.mark.parametrize("page", PAGES)


def address(page, project="shop"):
    values = {"project": project, "run": "order", "name": "card" if page == "resource" else "rb_1"}
    return reverse(page, kwargs={name: values[name] for name in PAGES[page]}) + "?step=charge&part=args"


def answers(client, url):
    """To a GET and a POST, neither of which may change anything."""
    before = Event.objects.count(), Key.objects.count()
    responses = [client.get(url), client.post(url, FORM)]
    assert (Event.objects.count(), Key.objects.count()) == before
    return [response for response in responses if response.status_code != 405]


@pytest.fixture(autouse=True)
def killed(site):
    site.kill(title="A private title")
    site.send(*call("other", "look", "look", effect="read", resource="card"))
    Rollback.objects.create(id="rb_1", project=site.project, phase="proposed", proposed_seq=1, created_at=0, moved_at=0)


@every_page
def test_an_admin_reaches_the_page(site, page):
    admin = site.person("admin")
    response = admin.get(address(page), follow=True)
    assert (admin.post(address(page), follow=True) if response.status_code == 405 else response).status_code == 200


@every_page
@pytest.mark.parametrize("role", [None, "agent", "admin"])
def test_without_a_session_even_a_key_is_sent_to_sign_in(site, page, role):
    headers = {"Authorization": f"Bearer {api_keys.create_key(site.project, role, 'test')}"} if role else {}
    responses = answers(Client(headers=headers), address(page))
    assert {(response.status_code, response.url.partition("?")[0]) for response in responses} == {(302, "/sign-in")}


@every_page
def test_a_viewer_reads_and_decides_nothing(site, page):
    responses = answers(site.person("viewer"), address(page))
    assert {response.status_code for response in responses} in ([{200}, {302}] if page in READING else [{403}])


@every_page
def test_to_another_projects_admin_the_page_does_not_exist(page):
    responses = answers(Site("rival").person("admin"), address(page))
    assert {response.status_code for response in responses} == {404}
    assert not any("A private title" in response.text for response in responses)


@every_page
def test_a_run_cannot_be_reached_through_another_project(page):
    rival = Site("rival")
    rival.begin("their-own")
    admin = rival.person("admin")
    response = admin.get(address(page, "rival"), follow=True)
    assert b"A private title" not in response.getvalue()
    if {"run", "name"} & {*PAGES[page]}:
        assert {response.status_code for response in answers(admin, address(page, "rival"))} == {404}


@every_page
def test_a_form_from_another_site_is_refused(site, page):
    response = site.person("admin", enforce_csrf_checks=True).post(address(page), FORM)
    assert response.status_code == 403
    assert "Nothing was changed" in words(response)


def test_a_viewer_is_offered_no_decision(site):
    viewer = site.person("viewer")
    for url in ("/p/shop/", "/p/shop/runs/order"):
        main = viewer.get(url).text.partition("<main")[2]
        assert 'method="post"' not in main
        assert "hx-get" not in main
        assert "Settle…" not in main


@pytest.mark.parametrize("page", ["first-key", "audit-export", "run-export"])
def test_only_an_admin_creates_a_key_or_exports(operator, page):
    assert operator.post(address(page)).status_code == 403


def test_pages_allow_no_inline_script_and_are_not_cached(operator):
    response = operator.get("/p/shop/runs/order")
    assert "script-src 'self';" in response["Content-Security-Policy"]
    assert "unsafe" not in response["Content-Security-Policy"]
    assert response["Cache-Control"] == "no-store"
