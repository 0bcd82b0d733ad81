"""Stands in for an operator, so that the demo also has runs that someone has decided about."""

import os
from typing import Any

import urllib3

ACTOR = "demo-script"
REASON = "The demo's script decided this, to show what follows."


def stop(key: str, agent: str) -> None:
    _request(key, "POST", "stops", agent=agent, reason="It has run away. The demo's script stopped it.")


def lift_stops(key: str) -> None:
    """Those of an earlier start, so that the story can be told again."""
    for one in _request(key, "GET", "stops")["items"]:
        if one["for_admin"]:
            continue
        if one["actor"] == ACTOR:
            _request(key, "DELETE", f"stops/{one['stop']}", reason=REASON)


def decide(key: str, run: str, decision: str) -> None:
    """`decision` is `close`, `resume` or `compensate`."""

    def post(route: str, **body: Any) -> Any:
        return _request(key, "POST", f"runs/{run}/{route}", **body)

    if decision == "close":
        answer = post("close", reason=REASON)
    else:
        what = {"kind": decision} | ({"scope": "all"} if decision == "compensate" else {})
        answer = post("recoveries", **what, digest=post("previews", **what).get("digest"), reason=REASON)
    if "code" in answer:
        print(f"{run}: the script could not {decision} it: {answer['detail']}", flush=True)


def _request(key: str, method: str, route: str, /, **body: Any) -> Any:
    url, headers = f"{os.environ['AFTERLOG_URL']}/api/v1/{route}", {"Authorization": f"Bearer {key}"}
    return urllib3.request(method, url, json=body or None, headers=headers, timeout=30).json()
