import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.core.cache import cache
from django.core.exceptions import ImproperlyConfigured
from django.db.models import F
from django.test import Client

from afterlog.config import environment
from ledger.accounts import members, users
from tests.support.pages import words
from tests.support.smtp import Mailbox

OLD, NEW = "the first long phrase", "another long phrase"
CHANGE = {"do": "password", "new_password1": NEW, "new_password2": NEW}


@pytest.fixture(autouse=True)
def user(site, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # The real one is slow on purpose.
    user = users.ensure_user("oncall")
    user.email = "oncall@example.com"
    user.set_password(OLD)
    user.save()
    members.add_member(site.project, user, "operator", "test")
    return user


def sign_in(password, client=None, **options):
    return (client or Client()).post("/sign-in", {"username": "oncall", "password": password}, **options)


def test_a_password_leads_to_the_page_that_asked_for_it(client):
    client.get("/p/shop/runs?status=held", follow=True)
    assert "do not match" in words(sign_in(NEW, client))
    assert sign_in(OLD, client).url == "/p/shop/runs?status=held"
    assert client.get("/p/shop/runs").status_code == 200


def test_five_wrong_passwords_lock_that_name_at_that_address_for_a_while(user):
    assert [sign_in(NEW).status_code for _ in range(5)] == [422, 422, 422, 422, 429]
    assert "Too many wrong passwords" in words(sign_in(OLD))
    assert sign_in(OLD, REMOTE_ADDR="127.0.0.2").status_code == 302
    assert NEW not in AccessAttempt.objects.get().post_data
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert sign_in(OLD).status_code == 302


def test_a_link_still_signs_in_someone_who_is_locked_out(client, user):
    for _ in range(5):
        sign_in(NEW)
    assert client.get(users.create_link(user), follow=True).redirect_chain[-1][0].startswith("/p/shop/")


def test_changing_a_password_takes_the_current_one_and_signs_other_browsers_out(client):
    other = Client()
    sign_in(OLD, client)
    sign_in(OLD, other)
    assert "not your current password" in words(client.post("/account", CHANGE | {"password": "wrong"}))
    assert NEW not in AccessAttempt.objects.get().post_data
    assert client.post("/account", {"do": "email", "email": "other@example.com"}).status_code == 422
    weak = dict.fromkeys(("new_password1", "new_password2"), "123456789012")
    assert "entirely numeric" in words(client.post("/account", CHANGE | weak | {"password": OLD}))
    assert client.post("/account", CHANGE | {"password": OLD}).status_code == 302
    assert (client.get("/p/shop/runs").status_code, other.get("/p/shop/runs").status_code) == (200, 302)
    assert (sign_in(OLD).status_code, sign_in(NEW).status_code) == (422, 302)


def test_without_mail_a_link_stands_in_for_the_forgotten_password_once(client, user):
    assert "afterlog user link" in words(client.get("/reset"))
    client.get(users.create_link(user))
    assert client.post("/account", CHANGE).status_code == 302
    assert sign_in(NEW).status_code == 302
    assert client.post("/account", CHANGE).status_code == 422


def test_a_mailed_link_resets_a_password_once_and_the_form_tells_nothing_of_accounts(client, settings, monkeypatch):
    cache.clear()
    with Mailbox() as mailbox:
        monkeypatch.setenv("EMAIL_URL", f"smtp://{mailbox.address}")
        for name, value in (environment.mail("EMAIL_URL") | {"AFTERLOG_SENDS_MAIL": True}).items():
            setattr(settings, name, value)
        asked = ("nobody@example.com", "oncall@example.com", "Oncall@example.com")
        assert len({words(client.post("/reset", {"email": address})) for address in asked}) == 1
    [mail] = mailbox.messages
    link = re.search(rf"{settings.AFTERLOG_URL}(/reset/\S+)", mail.get_content())[1]
    assert client.post(client.get(link).url, CHANGE).url == "/"
    assert client.get("/p/shop/runs").status_code == 200
    assert (sign_in(OLD).status_code, sign_in(NEW).status_code) == (422, 302)
    assert "used already" in words(Client().get(link, follow=True))


@pytest.mark.parametrize("url", ["mail.example.com", "http://mail.example.com", "smtp://", "smtp://host:port"])
def test_a_bad_mail_address_names_its_variable(monkeypatch, url):
    monkeypatch.setenv("EMAIL_URL", url)
    with pytest.raises(ImproperlyConfigured, match="EMAIL_URL must be like"):
        environment.mail("EMAIL_URL")


def test_a_new_password_ends_every_sign_in_link_made_before_it(client, user):
    link = users.create_link(user)
    sign_in(OLD, client)
    client.post("/account", CHANGE | {"password": OLD})
    assert "has expired" in words(Client().get(link))


def test_a_mail_server_that_refuses_is_reported_alike_for_every_address(client, settings, monkeypatch):
    def ask():
        answers = [client.post("/reset", {"email": f"{name}@example.com"}) for name in ("oncall", "nobody")]
        [(status, said)] = {(answer.status_code, words(answer)) for answer in answers}
        return status, "no link was sent" in said

    cache.clear()
    with Mailbox() as mailbox:
        monkeypatch.setenv("EMAIL_URL", f"smtp://{mailbox.address}")
        for name, value in (environment.mail("EMAIL_URL") | {"AFTERLOG_SENDS_MAIL": True}).items():
            setattr(settings, name, value)
        mailbox.refusal = "554 Relay access denied"
        assert ask() == (502, True)
        mailbox.refusal = None
        assert ask() == (200, False)
    assert mailbox.recipients == [["oncall@example.com"]]
    cache.clear()
    assert ask() == (502, True)  # Nothing listens now.


def test_a_name_signs_in_whatever_its_case_and_all_spellings_share_one_lock():
    def status(name, password):
        return Client().post("/sign-in", {"username": name, "password": password}).status_code

    assert status("Oncall", OLD) == 302
    for name in ("oncall", "nobody"):
        spellings = [name, name.upper(), name.title(), name, name.title().swapcase()]
        assert [status(one, NEW) for one in spellings] == [422, 422, 422, 422, 429]


def test_of_two_names_that_differ_only_in_case_each_signs_in_as_itself(client):
    users.set_password(users.ensure_user("Oncall"), NEW, "test")
    assert (sign_in(NEW).status_code, sign_in(OLD).status_code) == (422, 302)
    client.post("/sign-in", {"username": "Oncall", "password": NEW})
    assert words(client.get("/account")).startswith("Oncall")
