"""A scripted operator, who settles from the world's truth what probes cannot, and then approves what follows."""

from tests.chaos.script import Script, body, listed

OPEN = ("pending", "leased", "delivered")


class Oncall(Script):
    def __init__(self, caller, world, plots):
        super().__init__(caller)
        self._world, self._plots = world, plots

    def _round(self):
        for run in reversed(list(listed(self._caller, "/runs", needs_attention="true"))):
            self._attend(run)

    def _attend(self, run):
        plot = self._plots.of(run["run"])
        if run["totals"]["blocking"]:
            self._repair(plot)
        elif run["status"] == "interrupted":
            # Every third run goes back to its last safe boundary before it goes on.
            rolls_back = plot.number % 3 == 0 and {"broken", "partial"} & {*run["groups"].values()}
            if plot.gives_up:
                self._approve(plot, "compensate", "all")
            elif not (rolls_back and self._approve(plot, "compensate", "unsafe", only_undos=True)):
                self._approve(plot, "resume", "all")

    def _repair(self, plot):
        path = f"/runs/{plot.run}"
        probed = {one["step"] for one in listed(self._caller, f"{path}/actions") if one["status"] in OPEN}
        steps = list(listed(self._caller, f"{path}/steps"))
        # In this order: an agent that comes later changes the step before it acts, and `seen` then refuses the repair.
        attended = self._world.is_attended(plot.number)
        for step in steps:
            orphaned = step["state"] == "orphaned" and step["effect"] != "read"
            busy = step["step"] in probed or step["state"] in ("running", "compensating") or (orphaned and attended)
            if (orphaned or "disputed" in step["flags"]) and not busy:
                verdict = self._world.verdict(plot.run, step["step"])
                self._decide(f"{path}/repairs", step=step["step"], verdict=verdict, seen=step["version"])

    def _approve(self, plot, kind, scope, only_undos=False):
        path = f"/runs/{plot.run}"
        preview = body(self._caller.post(f"{path}/previews", {"kind": kind, "scope": scope}))
        if preview["blockers"] or (only_undos and {step["action"] for step in preview["steps"]} != {"undo"}):
            return False
        self._decide(f"{path}/recoveries", kind=kind, scope=scope, digest=preview["digest"])
        return True
