import re
import threading
from datetime import timedelta
from wsgiref.simple_server import make_server

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from afterlog_client import Afterlog
from ledger.accounts import api_keys, members, users
from ledger.delivery import actions
from ledger.models import Event, Invitation, Member, Payload
from tests.support.pages import Site, invitation, secret, words

MEMBERS, KEYS, EXECUTORS, RULES = (f"/p/shop/settings/{page}" for page in ("members", "keys", "executors", "rules"))
NEWCOMER = {"username": "oncall", "password": "a long enough phrase"}


@pytest.fixture
def admin(site):
    return site.person("admin")


def roles(project="shop"):
    return dict(Member.objects.filter(project__slug=project).values_list("user__username", "role"))


def last_change():
    event = Event.objects.filter(type="config", project__slug="shop").latest("seq")
    return event.actor, re.search(r'"change":"(\w+)"', event.record)[1]


def note_with(key):
    headers = {"Authorization": f"Bearer {key}"}
    return Client().post("/api/v1/runs/order/notes", {"reason": "Seen"}, "application/json", headers=headers)


def test_a_members_key_loses_rank_with_them_and_ends_with_them(site, admin, operator):
    site.kill()
    user = users.ensure_user("operator-of-shop")
    key, elsewhere = (api_keys.create_key(one.project, "operator", "test", user) for one in (site, Site("rival")))
    assert note_with(key).status_code == 200

    admin.post(MEMBERS, {"do": "role", "user": user.username, "role": "viewer"})
    assert note_with(key).status_code == operator.get("/p/shop/runs/order/note").status_code == 403
    assert last_change() == ("admin-of-shop", "member_set")

    admin.post(MEMBERS, {"do": "remove", "user": user.username})
    assert (note_with(key).status_code, operator.get("/p/shop/").status_code) == (401, 404)
    assert last_change() == ("admin-of-shop", "member_removed")
    members.add_member(site.project, user, "operator", "test")
    assert note_with(key).status_code == 401
    assert api_keys.authenticate(elsewhere).role == "operator"


@pytest.mark.parametrize("change", [{"do": "remove"}, {"do": "role", "role": "operator"}])
def test_an_admin_steps_down_only_once_there_is_another_and_takes_their_invitations_along(site, admin, change):
    link = invitation(admin, "admin")
    assert "is the last admin" in words(admin.post(MEMBERS, {"user": "admin-of-shop", **change}))
    assert Client().get(link).status_code == 200
    members.add_member(site.project, users.ensure_user("lead"), "admin", "test")
    assert admin.post(MEMBERS, {"user": "admin-of-shop", **change}, follow=True).status_code == 200
    assert roles().get("admin-of-shop") == change.get("role")
    assert Client().get(link).status_code == 404


def test_an_invitation_makes_one_account_once(admin, client):
    link = invitation(admin)
    assert link not in admin.get(MEMBERS).text
    assert "too short" in words(client.post(link, NEWCOMER | {"password": "short"}))
    assert client.post(link, NEWCOMER).url == "/p/shop/"
    assert client.get("/p/shop/runs").status_code == 200
    assert Client().post(link, NEWCOMER | {"username": "another"}).status_code == 404
    assert roles() == {"admin-of-shop": "admin", "oncall": "operator"}
    assert not Payload.objects.filter(text__contains=link.rpartition("/")[2])


def test_an_expired_or_withdrawn_invitation_admits_nobody(admin, client):
    expired = invitation(admin)
    Invitation.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    withdrawn = invitation(admin)
    withdrawal = {"do": "withdraw", "invitation": Invitation.objects.latest("pk").pk}
    assert Site("rival").person("admin").post("/p/rival/settings/members", withdrawal).status_code == 422
    assert admin.post(MEMBERS, withdrawal).status_code == 302
    assert [client.post(link, NEWCOMER).status_code for link in (expired, withdrawn)] == [404, 404]


@pytest.mark.parametrize("name", ["admin-of-rival", "Admin-Of-Rival", "\u0430dmin-of-rival", "admin", "key:al_1"])
def test_an_invitation_opens_no_existing_account_and_makes_none_that_passes_for_one(admin, client, name):
    Site("rival").person("admin")
    link, before = invitation(admin), list(User.objects.values())
    assert client.post(link, NEWCOMER | {"username": name}).status_code == 422
    assert list(User.objects.values()) == before
    assert client.get("/p/rival/").status_code == 302
    assert client.get(link).status_code == 200


def test_someone_with_an_account_joins_by_accepting_and_not_by_looking(admin):
    rival, link = Site("rival").person("admin"), invitation(admin, "viewer")
    assert "Join as admin-of-rival" in words(rival.get(link))
    assert "admin-of-rival" not in roles()
    rival.post(link)
    assert (roles()["admin-of-rival"], roles("rival")) == ("viewer", {"admin-of-rival": "admin"})


def test_a_key_is_shown_once_is_its_makers_own_and_is_revoked_only_from_its_project(site, admin, operator):
    key = secret(admin.post(KEYS, {"do": "create", "role": "operator", "label": "pager", "user": "operator-of-shop"}))
    assert api_keys.authenticate(key).actor == "admin-of-shop"
    listed = words(admin.get(KEYS))
    assert f"{key[:12]}… operator pager" in listed
    assert key not in listed
    revocation = {"do": "revoke", "key": key[:12]}
    assert "No key matches" in words(Site("rival").person("admin").post("/p/rival/settings/keys", revocation))
    assert api_keys.authenticate(key)
    admin.post(KEYS, revocation)
    assert api_keys.authenticate(key) is None
    assert last_change() == ("admin-of-shop", "key_revoked")


def test_the_clients_push_app_answers_a_test_call_only_under_its_own_secret(admin):
    ping, log = {"do": "ping", "agent": "packer"}, Afterlog(url="http://127.0.0.1:1", key="unused", agent="packer")
    with make_server("127.0.0.1", 0, None) as app:
        threading.Thread(target=app.serve_forever, args=[0.01], daemon=True).start()
        address = {"do": "add", "agent": "packer", "url": f"http://127.0.0.1:{app.server_port}/t0ken"}
        app.set_app(log.wsgi(secret(admin.post(EXECUTORS, address))))
        assert "Never seen" in words(admin.get(EXECUTORS))
        page = admin.post(EXECUTORS, ping, follow=True)
        assert "Last seen" in words(page)
        assert "t0ken" not in page.text

        admin.post(EXECUTORS, address)
        assert re.search("answered 401.*does not match.*Never seen", words(admin.post(EXECUTORS, ping)))
        app.shutdown()
    assert "Could not connect" in words(admin.post(EXECUTORS, ping))
    admin.post(EXECUTORS, {"do": "remove", "agent": "packer"})
    assert "There are none yet" in words(admin.get(EXECUTORS))
    assert last_change() == ("admin-of-shop", "executor_removed")


def test_an_executor_that_pulls_is_listed(site, admin):
    actions.claim(site.project, "packer")
    assert "packer pull ● listening Last seen" in words(admin.get(EXECUTORS))


def test_rules_are_checked_saved_and_recorded(site, admin):
    assert "greater than or equal to 1" in words(admin.post(RULES, {"do": "save", "pickup_seconds": 0}))
    page = admin.post(RULES, {"do": "save", "pickup_seconds": 60, "second_person": "on"}, follow=True)
    assert "no undo can start" in words(page)
    project = site.project
    project.refresh_from_db()
    assert (project.pickup_seconds, project.allow_auto_resume, project.second_person) == (60, False, True)
    assert last_change() == ("admin-of-shop", "rules_set")


def test_an_admin_makes_a_project_and_cannot_claim_one_that_exists(admin):
    Site("rival")
    assert "is taken" in words(admin.post("/p/shop/settings/new-project", {"name": "rival"}))
    assert "letters, digits" in words(admin.post("/p/shop/settings/new-project", {"name": "a/b"}))
    assert admin.post("/p/shop/settings/new-project", {"name": "depot"}).url == "/p/depot/start"
    assert (roles("rival"), roles("depot")) == ({}, {"admin-of-shop": "admin"})


def test_an_operator_is_neither_offered_the_settings_nor_let_in(operator):
    assert "/settings/" not in operator.get("/p/shop/runs").text
    assert {operator.post(page).status_code for page in (MEMBERS, KEYS, EXECUTORS, RULES)} == {403}


@pytest.mark.parametrize("junk", ["", "\0", "9" * 3000], ids=["empty", "nul", "long"])
def test_a_damaged_form_is_refused_and_changes_nothing(admin, junk):
    before = Event.objects.count()
    fields = dict.fromkeys(("user", "role", "invitation", "label", "key", "agent", "url", "pickup_seconds"), junk)
    buttons = {MEMBERS: "role remove withdraw invite", KEYS: "create revoke", EXECUTORS: "add ping remove"}
    for page, names in (buttons | {RULES: "save"}).items():
        for name in names.split():
            assert admin.post(page, fields | {"do": name}).status_code == 422
    assert Event.objects.count() == before


def test_an_invitations_label_is_for_admins_and_stays_out_of_the_record(site, admin):
    admin.post("/p/shop/settings/members", {"do": "invite", "label": "night@example.com", "role": "viewer"})
    viewer = site.person("viewer")
    assert "night@example.com" in words(admin.get("/p/shop/settings/members"))
    assert "invited someone with the role viewer" in words(viewer.get("/p/shop/audit"))
    assert b"night@example.com" not in admin.post("/p/shop/audit/export").getvalue()
