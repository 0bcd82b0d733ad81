"""Stands in for an operator, so that the demo also has runs that someone has decided about."""

import os
from typing import Any

import urllib3

REASON = "The demo's script decided this, to show what follows."


def decide(key: str, run: str, decision: str) -> None:
    """`decision` is `close`, `resume` or `compensate`."""

    def post(route: str, **body: Any) -> Any:
        url = f"{os.environ['AFTERLOG_URL']}/api/v1/runs/{run}/{route}"
        return urllib3.request("POST", url, json=body, headers={"Authorization": f"Bearer {key}"}, timeout=30).json()

    if decision == "close":
        answer = post("close", reason=REASON)
    else:
        what = {"kind": decision} | ({"scope": "all"} if decision == "compensate" else {})
        answer = post("recoveries", **what, digest=post("previews", **what).get("digest"), reason=REASON)
    if "code" in answer:
        print(f"{run}: the script could not {decision} it: {answer['detail']}", flush=True)
