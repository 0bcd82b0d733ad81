"""Words for the Overview's figures."""

from typing import NamedTuple

from ledger.core.counting import WAITS, Figure


class Words(NamedTuple):
    noun: str
    tone: str
    meaning: str


CHARTED = {
    Figure.WRITES: Words("write", "good", "Committed, even if undone since."),
    Figure.FAILURES: Words("failure", "bad", "Calls that failed, even if retried."),
    Figure.ORPHANS: Words("orphan", "doubt", "In doubt, even if settled since."),
    Figure.UNDOS: Words("undo", "undo", "Writes that were taken back."),
    Figure.APPROVALS: Words("approval", "busy", "Of calls, resumes and undos."),
}
HAD = {
    Figure.WRITES: "a write",
    Figure.FAILURES: "a failure",
    Figure.ORPHANS: "an orphan",
    Figure.UNDOS: "an undo",
    Figure.APPROVALS: "an approval",
    Figure.RUNS_DECIDED: "an alert decided",
    Figure.RUNS_UNDECIDED: "an alert end with no decision",
    Figure.CALLS_DECIDED: "a request for approval decided",
    Figure.CALLS_UNDECIDED: "a request for approval end with no verdict",
}
_BANDS = ("under 1 min", "1 to 5 min", "5 to 15 min", "15 min to 1 h", "1 to 4 h", "4 to 24 h", "a day or more")
BANDS = dict(zip(WAITS, _BANDS, strict=True))
