"""A project in this process's database, and people who use its pages without a browser."""

import re
from html import unescape

from django.test import Client
from django.utils.html import strip_tags

from ledger import append
from ledger.accounts import members, projects, users
from ledger.delivery import actions
from ledger.models import Run, Step
from tests.support import scenes


class Site:
    """Agents write through the ledger, and people through Django's test client."""

    def __init__(self, name="shop"):
        self.project = projects.ensure_project(name, "test")
        self.base = f"/p/{name}"

    def person(self, role, **options):
        user = users.ensure_user(f"{role}-of-{self.project.slug}")
        members.add_member(self.project, user, role, "test")
        client = Client(**options)
        client.force_login(user)
        return client

    def send(self, *events):
        results = [answer.fields() for answer in append.submit(self.project, "agent", events)]
        assert all(result["status"] != "rejected" for result in results), results
        return results

    def run(self, name="order"):
        return Run.objects.get(project=self.project, name=name)

    def step(self, name, run="order"):
        return Step.objects.get(run=self.run(run), name=name)

    def begin(self, run="order", writes=("reserve", "label"), **start):
        """A live attempt that has committed `writes`, each with an undo, and has planned `charge` and `mail`."""
        steps = [{"step": name, "tool": name, "undo": {"tool": f"un{name}", "args": {"sku": 4}}} for name in writes]
        steps += [
            {"step": "charge", "tool": "charge", "args": {"cents": 900}, "undo": {"tool": "refund"}},
            {"step": "mail", "tool": "mail", "effect": "irreversible"},
        ]
        self.send(
            {"type": "start", "run": run, "agent": "packer", **start},
            {"type": "plan", "run": run, "attempt": 1, "steps": steps},
            *(event for name in writes for event in scenes.call(run, name, name, attempt=1)),
        )

    def lapse(self, run="order"):
        Run.objects.filter(project=self.project, name=run).update(lease_until=0)
        append.heartbeat(self.project, run, 99)  # Any write notices the lapse, and this attempt cannot revive it.

    def kill(self, run="order", **begin):
        """As `begin`, and then the agent goes silent during `charge`."""
        self.begin(run, **begin)
        self.send({"type": "intent", "run": run, "attempt": 1, "step": "charge", "tool": "charge"})
        self.lapse(run)

    def finish(self, outcome, run="order", **fields):
        self.send({"type": "finish", "run": run, "attempt": 1, "outcome": outcome, **fields})

    def execute(self, outcome="ok", error="", result=None):
        """Carries out the next action as a pull executor, and returns it."""
        action = actions.claim(self.project, "packer")["data"]
        actions.report(self.project, "executor", action["action"], outcome, result, error)
        return action


def words(response, after="<main", before="</main>"):
    """The text of a page, or of the part between two pieces of its HTML."""
    html = response.content.decode()
    html = html[html.index(">", html.index(after)) + 1 :]
    return " ".join(unescape(strip_tags(html.partition(before)[0].replace("</li>", " "))).split())


def hidden(response, name):
    return unescape(re.search(rf'name="{name}" value="([^"]*)"', response.text)[1])


def tools(response):
    """The timeline's steps, in order."""
    return re.findall(r'data-tool="([^"]*)"', response.text)


def secret(response):
    """What a Settings page shows only once."""
    return unescape(re.search(r'id="secret">([^<]*)', response.text)[1])


def invitation(admin, role="operator"):
    """The path of a new invitation to the project `shop`."""
    link = secret(admin.post("/p/shop/settings/members", {"do": "invite", "label": "night shift", "role": role}))
    return link[link.index("/join/") :]
