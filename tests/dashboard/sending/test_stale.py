"""A form that was opened before another admin's change."""

import time
from html.parser import HTMLParser

import pytest

from ledger.accounts import members, projects
from ledger.alerts import channels
from ledger.core.gates.definitions import Gate
from ledger.delivery import default_undos, executors, request_settings
from ledger.delivery.request_settings import NewRequest
from ledger.gates import changes
from ledger.models import Event, Run
from tests.support.pages import words

RULES, URL = "/p/shop/settings/rules", "http://127.0.0.1:1/"
GATE = {"name": "large", "then": "approve", "expires": 60, "reason": "The rule"}


class Forms(HTMLParser):
    """The fields of each form that has `seen`, as a browser would send them untouched."""

    def __init__(self, page):
        super().__init__()
        self.found, self.name, self.is_text = [{}], None, False
        self.feed(page.text)
        self.found = [form for form in self.found if "seen" in form]

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        self.name, self.is_text = given.get("name", self.name), tag == "textarea"
        is_sent = "disabled" not in given and (given.get("type") != "checkbox" or "checked" in given)
        if tag == "form":
            self.found.append({})
        elif tag == "option" and ("selected" in given or self.name not in self.found[-1]):
            self.found[-1][self.name] = given["value"]
        elif tag == "input" and is_sent and self.name != "csrfmiddlewaretoken":
            self.found[-1][self.name] = given.get("value", "on" if "checked" in given else "")

    def handle_data(self, data):
        if self.is_text:
            self.found[-1][self.name], self.is_text = data.strip().replace("\n", "\r\n"), False


def fields(page, number=0):
    return Forms(page).found[number]


@pytest.fixture
def admin(site):
    return site.person("admin")


def put(project, path):
    request = path and NewRequest(method="POST", url=URL + path, json={"id": "{args.id}"})
    request_settings.put(project, "lead", "Why", "book", {"undo": request})


# The page, which of its forms, what is typed, and the other admin's change.
REQUEST, EDIT = "settings/undos/request?kind=undo&subject=book", "gates/edit?name=large"
CASES = {
    "rules": (
        "settings/rules",
        0,
        {"do": "save", "pickup_seconds": 5},
        lambda p: projects.set_rules(p, "lead", second_person=True),
    ),
    "role": (
        "settings/members",
        1,
        {"do": "role", "role": "operator"},
        lambda p: members.change_role(p, "viewer-of-shop", "admin", "lead"),
    ),
    "reminders": (
        "settings/alerts",
        0,
        {"do": "remind", "remind": 5},
        lambda p: channels.remind_every(p.channels.get(), 0, "lead"),
    ),
    "gate": (EDIT, 0, {"do": "save", "tool": "pay"}, lambda p: changes.set_gate(p, "lead", Gate(**GATE, agent="a"))),
    "removed gate": (EDIT, 0, {"do": "save", "tool": "pay"}, lambda p: changes.remove_gate(p, "lead", "large", "Why")),
    "new gate": (
        "gates/edit",
        0,
        {"do": "save", **GATE, "name": "b", "tool": "pay"},
        lambda p: changes.set_gate(p, "lead", Gate(**GATE | {"name": "b"}, agent="a")),
    ),
    "gate's removal": (
        EDIT,
        1,
        {"do": "remove", "why": "Why"},
        lambda p: changes.set_gate(p, "lead", Gate(**GATE, agent="a")),
    ),
    "request": (REQUEST, 0, {"method": "PUT", "reason": "Why"}, lambda p: put(p, "other")),
    "removed request": (REQUEST, 0, {"method": "PUT", "reason": "Why"}, lambda p: put(p, None)),
    "default undo": (
        "settings/undos",
        0,
        {"do": "add", "tool": "ship", "undo": "recall"},
        lambda p: default_undos.name(p, "ship", "cancel", "lead"),
    ),
    "executor": (
        "settings/executors",
        0,
        {"do": "add", "agent": "a", "url": URL},
        lambda p: executors.register(p, "a", "http://127.0.0.1:2/", "lead"),
    ),
}


@pytest.mark.parametrize("is_overtaken", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_save_is_refused_once_if_another_came_first(site, admin, case, is_overtaken):
    (path, number, typed, overtake), project = CASES[case], site.project
    site.person("viewer")
    channels.add(project, URL, "lead")
    changes.set_gate(project, "lead", Gate(**GATE))
    put(project, "refunds")
    page, own = admin.get(f"/p/shop/{path}"), Event.objects.filter(actor="admin-of-shop")
    if is_overtaken:
        overtake(project)
        page = admin.post(f"/p/shop/{path}", fields(page, number) | typed)
        assert page.status_code == 422
        assert "after you opened the page, so nothing was saved" in words(page)
        assert not own.exists()
    assert admin.post(f"/p/shop/{path}", fields(page, number) | typed).status_code < 400
    assert own.count() == 1


def test_the_refused_rules_keep_what_was_typed_and_take_the_other_change(site, admin):
    projects.set_rules(site.project, "lead", retention_days=1)
    opened = fields(admin.get(RULES)) | {"do": "save"}
    projects.set_rules(site.project, "lead", second_person=True, retention_days=None)

    slip = admin.post(RULES, opened | {"pickup_seconds": "0"})
    refused = admin.post(RULES, fields(slip) | {"do": "save", "pickup_seconds": "60"})
    assert "A second person confirms every undo = on; Days until a finished run is erased = empty" in words(refused)
    admin.post(RULES, fields(refused) | {"do": "save"})

    site.project.refresh_from_db()
    assert (site.project.second_person, site.project.retention_days, site.project.pickup_seconds) == (True, None, 60)


def test_retention_counts_what_it_would_erase_and_asks_first(site, admin):
    def save(days, **more):
        page = admin.post(RULES, fields(admin.get(RULES)) | {"do": "save", "retention_days": days, **more})
        site.project.refresh_from_db()
        return page

    for name, days in (("old", 40), ("older", 50), ("new", 10)):
        site.begin(name)
        site.finish("ok", name)
        Run.objects.filter(name=name).update(retained_since=time.time() - days * 86400)
    assert "This rule erases 2 runs now" in words(save(30))
    assert "This rule erases 3 runs now" in words(save(3, erase_after=30))
    assert site.project.retention_days is None
    assert [save(30, erase_after=30).status_code, save(45).status_code, save(44).status_code] == [302, 302, 200]
    assert site.project.retention_days == 45
