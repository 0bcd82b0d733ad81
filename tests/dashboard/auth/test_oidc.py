"""Against a real provider on loopback, which signs in whichever subject it is asked to."""

import json
import threading
from urllib.parse import parse_qsl, urlencode, urlsplit
from wsgiref.simple_server import make_server

import pytest
import urllib3
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.test import Client
from oidc_provider_mock import run_server_in_thread

from afterlog.config import environment
from ledger.accounts import members, users
from ledger.models import Identity
from tests.support.backend import free_port
from tests.support.pages import invitation, words

PHRASE = "a long enough phrase"
pytestmark = [
    pytest.mark.filterwarnings("ignore:get_jwt_config"),  # From the provider's own use of Authlib.
]


@pytest.fixture(scope="module")
def issuer():
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(require_nonce=True) as provider:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # For the provider, which has no certificate.
        yield f"http://127.0.0.1:{provider.server_port}"


@pytest.fixture(autouse=True)
def configure(issuer, settings, monkeypatch, db):
    def configure(**changes):
        for name, value in ({"ISSUER": issuer, "CLIENT_ID": "afterlog", "CLIENT_SECRET": "s3cret"} | changes).items():
            monkeypatch.setenv(f"AFTERLOG_OIDC_{name}", value)
        settings.AFTERLOG_OIDC = environment.provider("AFTERLOG_OIDC")

    configure()
    return configure


@pytest.fixture
def known(site, issuer):
    user = users.ensure_user("oncall")
    members.add_member(site.project, user, "operator", "test")
    users.connect_identity(user, issuer, "sub-1")
    return user


def authorise(client, wanted="", form=None, **altered):
    """Goes to the provider, and returns the address that it sends the browser back to."""
    address = urlsplit(client.get("/sso", {"next": wanted}).url)
    query = dict(parse_qsl(address.query))
    assert query["code_challenge_method"] == "S256"
    url = address._replace(query=urlencode(query | altered)).geturl()
    answer = urllib3.request("POST", url, fields=form or {"sub": "sub-1"}, redirect=False)
    return answer.headers["Location"]


def signed_in(client):
    return client.get("/account").status_code == 200


def test_an_invited_newcomer_joins_and_comes_back_without_a_password(site, client):
    link = invitation(site.person("admin"))
    assert client.get(authorise(client, link)).url == link
    assert 'type="password"' not in client.get(link).text
    assert client.post(link, {"username": "oncall"}).url == "/p/shop/"

    later = Client()
    assert later.get(authorise(later, "/p/shop/runs")).url == "/p/shop/runs"
    assert "Operator in shop" in later.get("/p/shop/runs").text
    later.post("/account", {"do": "password", "new_password1": PHRASE, "new_password2": PHRASE})
    assert not User.objects.get(username="oncall").has_usable_password()


@pytest.mark.parametrize("verified", [False, True])
def test_a_stranger_with_a_members_name_and_mail_gets_no_account(client, known, issuer, verified):
    User.objects.update(email="oncall@example.com")
    claims = {"email": "oncall@example.com", "email_verified": verified, "preferred_username": "oncall"}
    assert urllib3.request("PUT", f"{issuer}/users/sub-2", json=claims).status == 204
    assert "oncall has no account here" in words(client.get(authorise(client, form={"sub": "sub-2"})))
    assert not signed_in(client)
    assert (User.objects.count(), Identity.objects.count()) == (1, 1)


def test_the_same_subject_from_another_issuer_is_another_person(client, known):
    Identity.objects.update(issuer="https://earlier.example.com")
    assert client.get(authorise(client)).status_code == 403


def test_an_account_is_connected_by_its_owner_with_their_password(client):
    user = users.ensure_user("oncall")
    user.set_password(PHRASE)
    user.save()
    client.force_login(user)
    assert client.get(authorise(client)).url == "/account"
    assert client.post("/account", {"do": "connect"}).status_code == 422
    assert not Identity.objects.exists()
    client.post("/account", {"do": "connect", "password": PHRASE})
    later = Client()
    later.get(authorise(later))
    assert "oncall" in words(later.get("/account"))


def test_an_answer_works_once_and_only_in_the_browser_that_asked(client, known):
    back, other = authorise(client), Client()
    assert "mismatching_state" in words(other.get(back))
    assert client.get(back).status_code == 302
    assert client.get(back).status_code == 403
    assert (signed_in(client), signed_in(other)) == (True, False)


def test_a_wrong_nonce_a_denial_or_a_closed_account_signs_nobody_in(client, known):
    assert "refused" in words(client.get(authorise(client, nonce="another")))
    assert "access_denied" in words(client.get(authorise(client, form={"action": "deny"})))
    User.objects.update(is_active=False)
    assert "switched off" in words(client.get(authorise(client)))
    assert not signed_in(client)


def test_a_provider_that_is_down_is_named_and_passwords_remain(client, configure):
    configure(ISSUER=f"http://127.0.0.1:{free_port()}")
    page = client.get("/sso")
    assert "did not answer" in words(page)
    assert 'type="password"' in page.text


@pytest.mark.parametrize(("name", "value"), [("CLIENT_ID", ""), ("ISSUER", "http://id.example.com")])
def test_a_bad_setting_is_named(configure, name, value):
    with pytest.raises(ImproperlyConfigured, match=f"AFTERLOG_OIDC_{name}"):
        configure(**{name: value})


@pytest.mark.parametrize("body", ["<html>Down for maintenance</html>", "[]", "{}", "null"])
@pytest.mark.parametrize("broken", ["/.well-known/openid-configuration", "/token", "/keys"])
def test_a_provider_that_answers_200_with_something_else_signs_nobody_in(client, configure, broken, body):
    def provider(environ, start_response):
        endpoints = {
            "authorization_endpoint": f"{url}/ask",
            "token_endpoint": f"{url}/token",
            "jwks_uri": f"{url}/keys",
        }
        proper = {"issuer": url, **endpoints, "access_token": "a", "token_type": "Bearer", "id_token": "e30.e30.e30"}
        start_response("200 OK", [("Content-Type", "text/html")])
        return [(body if environ["PATH_INFO"] == broken else json.dumps(proper)).encode()]

    with make_server("127.0.0.1", 0, provider) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        configure(ISSUER=(url := f"http://127.0.0.1:{server.server_port}"))
        page = client.get("/sso")
        if page.status_code == 302:
            page = client.get(
                "/sso/callback", {"code": "c", "state": dict(parse_qsl(urlsplit(page.url).query))["state"]}
            )
        server.shutdown()
    assert page.status_code in (403, 502)
    assert 'role="alert"' in page.text
    assert not signed_in(client)
