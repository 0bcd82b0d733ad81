"""An operator's view of one run, through the API and not through the client."""

from tests.support.waiting import wait_for


class Ledger:
    def __init__(self, project, name="r"):
        self.project = project
        self.name = name
        self._api = project.operator

    def run(self):
        return self._api.get(f"/runs/{self.name}").json

    def steps(self):
        return self._items("steps")

    def states(self):
        return [step["state"] for step in self.steps()]

    def events(self):
        return self._items("events")

    def actions(self):
        return self._items("actions")

    def reaches(self, status):
        wait_for(lambda: self.run().get("status") == status, message=f"status {status}")

    def decide(self, route, **body):
        answer = self._api.post(f"/runs/{self.name}/{route}", {"reason": "a test", **body})
        assert answer.status < 300, answer.text

    def approve(self, kind, scope="all"):
        what = {"kind": kind} | ({"scope": scope} if kind == "compensate" else {})
        self.decide("recoveries", **what, digest=self._api.post(f"/runs/{self.name}/previews", what).json["digest"])

    def _items(self, name):
        # An admin's key reads what is stored, with nothing masked.
        return self.project.admin.get(f"/runs/{self.name}/{name}", limit=1000).json["items"]
