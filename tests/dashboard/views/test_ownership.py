import pytest
from django.contrib.auth.models import User
from django.test import Client

from ledger.accounts import api_keys
from tests.support.pages import words

QUERY = "?agent=packer&cause=lease_expired"
PAGES = ("/p/shop/", f"/p/shop/incident{QUERY}", "/p/shop/runs/order")


def post(client, do, **fields):
    return client.post(f"/p/shop/incident/owner{QUERY}", {"do": do, **fields}, follow=True)


@pytest.mark.parametrize("runs", [["order"], ["order", "other"]])
@pytest.mark.parametrize("page", PAGES)
def test_a_name_is_put_on_an_incident_from_each_page_and_everyone_sees_it(site, operator, page, runs):
    for run in runs:
        site.kill(run)
    assert f"/p/shop/incident/owner{QUERY}".replace("&", "&amp;") in operator.get(page).text
    assert "I'm on it" in words(operator.get(page))

    answer = post(operator, "take", from_page=page)
    assert answer.redirect_chain[-1][0] == page
    assert "You are on it" in words(answer)
    for role in ("admin", "viewer"):
        said = words(site.person(role).get(page))
        assert "operator-of-shop is on it" in said
        assert ("Take over" in said) == (role == "admin")


def test_the_audit_has_each_change_of_owner_once(site, operator):
    site.kill()
    admin = site.person("admin")
    for _ in range(2):
        assert post(operator, "take", from_page="//example.com/").redirect_chain[-1][0] == PAGES[1]
    assert "operator-of-shop is on it already." in post(admin, "take").text
    post(admin, "take", replaces="operator-of-shop")
    for _ in range(2):
        assert "Nobody is on it now." in post(admin, "give_up").text

    audit, incident = words(admin.get("/p/shop/audit")), "the incident of runs of packer that went silent"
    assert f"operator-of-shop took on {incident}" in audit
    assert f"admin-of-shop took on {incident}, in place of operator-of-shop" in audit
    assert f"admin-of-shop gave up {incident}" in audit
    assert audit.count(incident) == 3


def test_the_api_lists_incidents_and_takes_and_gives_up_one(site, operator):
    site.kill()
    key = api_keys.create_key(site.project, "operator", "test", User.objects.get(username="operator-of-shop"))
    api, named = Client(headers={"Authorization": f"Bearer {key}"}), {"agent": "packer", "cause": "lease_expired"}

    def send(method, **fields):
        return method("/api/v1/incidents/owner", named | fields, content_type="application/json")

    taken = send(api.put).json()
    assert (taken["owner"], taken["runs"], taken["blocked"]) == ("operator-of-shop", 1, 1)
    assert api.get("/api/v1/incidents").json()["items"] == [taken]
    assert send(api.delete).json() == taken | {"owner": None, "owned_since": None}
    post(site.person("admin"), "take")
    assert send(api.put).json()["code"] == "owned"
    assert send(api.put, replaces="admin-of-shop").json()["owner"] == "operator-of-shop"
    assert [send(api.put, **wrong).status_code for wrong in ({"cause": "boredom"}, {"agent": "\ud800"})] == [404, 422]
