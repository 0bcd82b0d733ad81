"""Awkward text in the parameters and forms of every page. The names come from the pages themselves."""

import re
from html import unescape
from itertools import product
from unittest.mock import patch
from urllib.parse import urlencode

import pytest
from django.http import QueryDict
from django.urls import reverse

from dashboard import urls
from tests.dashboard.auth.test_page_access import patterns
from tests.fuzz.mutations import SCALE, TEXTS
from tests.support import messes
from tests.support.pages import Site

pytestmark = pytest.mark.extended

PAGES = dict(patterns(urls.urlpatterns))
GOOD_QUERY = {"step": "charge", "part": "args"}
GOOD_FORM = {"reason": "Checked", "verdict": "applied", "understood": "on", "role": "viewer", "label": "night shift"}
GOOD_FORM |= {"agent": "packer", "tool": "charge", "undo": "refund", "remind": "5", "pickup_seconds": "60"}
GOOD_FORM |= {"url": "http://127.0.0.1:1/", "name": "other", "email": "oncall@example.com"}


def parameters_read(admin, url):
    """The names that a page looks up in its query."""
    with (
        patch.object(QueryDict, "__getitem__", autospec=True, side_effect=QueryDict.__getitem__) as one,
        patch.object(QueryDict, "getlist", autospec=True, side_effect=QueryDict.getlist) as several,
    ):
        admin.get(url)
    return sorted({call.args[1] for call in [*one.call_args_list, *several.call_args_list]})


def address(page):
    values = {"project": "shop", "run": "order", "token": "x", "uidb64": "MQ", "name": "cus_81"}
    return reverse(page, kwargs={name: values[name] for name in PAGES[page]})


def encoded(fields):
    return urlencode({name: text.encode(errors="surrogatepass") for name, text in fields.items()})


@pytest.fixture
def admin(offline, settings, tmp_path):
    settings.AFTERLOG_HOME = tmp_path
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    site = Site()
    site.kill(labels={"a": "b"})
    messes.stray(site)
    return site.person("admin")


def visit(trials, admin, url, form=None):
    cookies = admin.cookies.copy()
    with trials.undone((url, form)):
        headers = {"HX-Request": "true"} if trials.random.random() < 0.3 else {}
        if form is None:
            response = admin.get(url, headers=headers)
        else:
            response = admin.post(url, encoded(form), "application/x-www-form-urlencoded", headers=headers)
        response.getvalue()
        trials.outcomes[response.status_code] += 1
        assert response.status_code < 500
        assert all(cookie.OutputString().isascii() for cookie in response.cookies.values())
    admin.cookies.load({name: cookie.value for name, cookie in cookies.items()})


def test_no_query_gets_a_500(admin, trials):
    for page in PAGES:
        good = GOOD_QUERY | ({"cause": "lease_expired", "agent": "packer"} if page == "report" else {})
        names = parameters_read(admin, f"{address(page)}?{encoded(good)}")
        for _ in range(len(names) * SCALE):
            query = {name: trials.random.choice(TEXTS) for name in trials.random.choices(names, k=3)}
            visit(trials, admin, f"{address(page)}?{encoded(good | query)}")
    trials.conclude()
    assert trials.outcomes[200] > len(PAGES)


def test_no_time_at_the_edge_of_the_calendar_gets_a_500(admin, trials):
    for page, name in product(("runs", "audit", "report"), ("since", "until")):
        for text in ("0001-01-01", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"):
            query = {"cause": "lease_expired", "agent": "packer", name: text}
            visit(trials, admin, f"{address(page)}?{encoded(query)}")
    trials.conclude()


def test_a_typed_result_may_nest_no_deeper_than_an_agents(admin):
    response = admin.post(f"{address('repair')}?step=charge", GOOD_FORM | {"result": "[" * 600 + "]" * 600})
    assert (response.status_code, "AFTERLOG_MAX_DEPTH" in response.text) == (422, True)


def test_no_form_gets_a_500(admin, trials):
    for page in PAGES:
        url = f"{address(page)}?{encoded(GOOD_QUERY)}"
        source = url.replace("/approve?", "?")
        html = admin.get(source).getvalue().decode()
        offered = re.findall(r'name="(\w+)"(?: value="([^"]*)")?', html.partition("<main")[2])
        offered = [(name, unescape(value)) for name, value in offered if name != "csrfmiddlewaretoken"]
        names = sorted({name for name, _ in offered})
        for _ in range(3 * SCALE if "csrfmiddlewaretoken" in html.partition("<main")[2] and names else 1):
            good = {name: value for name, value in trials.random.sample(offered, len(offered)) if value}
            wrong = {name: trials.random.choice(TEXTS) for name in trials.random.choices(names or ["next"], k=2)}
            visit(trials, admin, url, GOOD_FORM | good | wrong)
    trials.conclude()


def test_no_address_gets_a_500(admin, trials):
    places = ["/p/shop/runs/{}", "/link/{}", "/join/{}", "/reset/{}/x", "/reset/MQ/{}", "/p/{}/", "/static/{}"]
    every = [(place, text) for place in places for text in TEXTS]
    for place, text in trials.random.sample(every, min(len(every), 30 * SCALE)):
        visit(trials, admin, place.format(encoded({"": text})[1:]))
    trials.conclude()
