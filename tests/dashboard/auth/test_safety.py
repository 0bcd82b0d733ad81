"""Forged forms, the content security policy and TLS. Addresses come from the URL patterns, so none is forgotten."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from django.conf import settings
from django.test import Client
from django.urls import URLResolver, reverse

from dashboard import urls
from ledger.accounts import members, users
from ledger.models import Event
from tests.support.pages import hidden, words

PUBLIC = "https://afterlog.example.com"
FOR_TLS = (
    "AFTERLOG_URL",
    "ALLOWED_HOSTS",
    "CSRF_TRUSTED_ORIGINS",
    "CSRF_COOKIE_SECURE",
    "SESSION_COOKIE_SECURE",
)


def addresses(patterns=urls.urlpatterns, parameters=()):
    for pattern in patterns:
        names = (*parameters, *pattern.pattern.converters)
        if isinstance(pattern, URLResolver):
            yield from addresses(pattern.url_patterns, names)
        else:
            values = {name: {"project": "shop", "run": "order"}.get(name, "1") for name in names}
            yield reverse(pattern.name, kwargs=values) + "?step=charge&part=args"


def test_every_address_refuses_a_post_with_no_token_or_from_another_origin(site):
    site.kill()
    admin = site.person("admin", enforce_csrf_checks=True)
    token = hidden(admin.get("/p/shop/"), "csrfmiddlewaretoken")
    before = Event.objects.count()
    for url in addresses():
        tokenless = admin.post(url, {"reason": "Because"})
        foreign = admin.post(url, {"csrfmiddlewaretoken": token}, headers={"Origin": "https://other.example"})
        for response in (tokenless, foreign):
            assert response.status_code == 403, url
            assert "Nothing was changed" in words(response)
    assert Event.objects.count() == before


def test_a_session_is_no_key_to_the_api(site):
    site.kill()
    response = site.person("admin").post("/api/v1/runs/order/close", {"reason": "Forged"}, "application/json")
    assert response.status_code == 401


def test_every_form_that_posts_carries_a_token():
    pages = [path.read_text() for path in (settings.BASE_DIR / "templates").rglob("*.html")]
    forms = [form for page in pages for form in re.findall(r'<form[^>]*method="post".*?</form>', page, re.DOTALL)]
    assert len(forms) > 5
    assert [form for form in forms if "{% csrf_token %}" not in form] == []


def test_every_page_has_the_policy_and_nothing_that_it_would_block(site):
    site.kill()
    statuses = set()
    for client in (site.person("admin"), site.person("viewer"), Client()):
        for url in (*addresses(), "/nowhere"):
            response = client.get(url)
            statuses.add(response.status_code)
            policy = dict(rule.split(maxsplit=1) for rule in response["Content-Security-Policy"].split("; "))
            assert {policy[name] for name in ("default-src", "script-src", "style-src")} <= {"'self'", "'none'"}, url
            assert policy["frame-ancestors"] == "'none'", url
            assert response["X-Content-Type-Options"] == "nosniff"
            assert "Strict-Transport-Security" not in response
            inline = rb"<script(?![^>]* src=)|<style|<[^>]* (?:style|on[a-z]+)=|(?:src|action)=\"(?:https?:)?//"
            assert not re.search(inline, response.getvalue()), url
    assert statuses >= {200, 302, 403, 404, 405}


@pytest.fixture(scope="module")
def tls_settings():
    """What the product's own settings become, given an address that is spelled as no browser would spell it."""
    program = f"import json, afterlog.settings as s; print(json.dumps({{n: getattr(s, n) for n in {FOR_TLS}}}))"
    env = {"AFTERLOG_URL": "https://Afterlog.example.com:443/", "AFTERLOG_HOME": str(settings.AFTERLOG_HOME)}
    return json.loads(subprocess.check_output([sys.executable, "-c", program], env=env, cwd=Path(settings.BASE_DIR)))


@pytest.mark.parametrize("host", ["afterlog.example.com", "127.0.0.1:8000"], ids=["host kept", "host rewritten"])
def test_behind_a_tls_proxy_cookies_are_secure_hsts_is_sent_and_forms_post(site, settings, tls_settings, host):
    for name, value in tls_settings.items():
        setattr(settings, name, value)
    site.kill()
    user = users.ensure_user("oncall")
    members.add_member(site.project, user, "operator", "test")
    user.set_password("a long night on call")
    user.save()
    browser = Client(enforce_csrf_checks=True, headers={"Host": host, "Origin": PUBLIC})

    def submit(url, **fields):
        return browser.post(url, fields | {"csrfmiddlewaretoken": hidden(browser.get(url), "csrfmiddlewaretoken")})

    assert submit("/sign-in", username="oncall", password="a long night on call").status_code == 302
    response = submit("/p/shop/runs/order/note", reason="Looking")
    assert (response.status_code, response.url) == (302, "/p/shop/runs/order")
    assert Event.objects.filter(type="note", actor="oncall").exists()
    assert response["Strict-Transport-Security"] == "max-age=31536000"
    assert {"afterlog_session", "afterlog_csrf"} <= set(browser.cookies)
    kept = [cookie for cookie in browser.cookies.values() if cookie.value]  # The others are deletions.
    assert [cookie.key for cookie in kept if not cookie["secure"] or cookie["samesite"] != "Lax"] == []
    assert browser.cookies["afterlog_session"]["httponly"]
