import pytest
from django.test import Client

from ledger.accounts import members, users
from tests.support.pages import words


@pytest.fixture
def link(site):
    user = users.ensure_user("oncall")
    members.add_member(site.project, user, "operator", "test")
    return users.create_link(user)


def test_a_link_signs_in_once(client, link):
    assert client.head(link).status_code == 405
    assert client.get(link, follow=True).redirect_chain[-1][0] == "/p/shop/"
    second = Client()
    assert "used already" in words(second.get(link))
    assert second.get("/p/shop/").status_code == 302


def test_a_link_leads_to_the_page_that_asked_for_it(client, site, link):
    site.kill()
    client.get("/p/shop/runs/order?step=mail", follow=True)
    assert client.get(link).url == "/p/shop/runs/order?step=mail"


@pytest.mark.parametrize("wanted", ["//example.invalid/", "https://example.invalid/", "sign-out"])
def test_a_link_never_leads_off_the_site(client, link, wanted):
    client.get("/sign-in", {"next": wanted})
    assert client.get(link).url == "/"


def test_signing_out_ends_the_session(operator):
    operator.post("/sign-out")
    assert operator.get("/p/shop/").url.startswith("/sign-in")


def test_someone_in_no_project_is_told_how_to_join_one(client, db):
    response = client.get(users.create_link(users.ensure_user("newcomer")), follow=True)
    assert "--user newcomer" in words(response)
