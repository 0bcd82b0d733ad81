"""Everything that the client raises, and the one exception that it asks handlers to raise."""

from typing import Any


class AfterlogError(Exception):
    """The base of the client's errors."""


class NoRun(AfterlogError):
    """A tool was called outside a run. It was not executed."""


class Unavailable(AfterlogError):
    """The ledger gave no answer in time. A write that raises this was not executed."""


class Rejected(AfterlogError):
    """The ledger refused a request as wrong. Sending it again will not help."""

    def __init__(self, code: str, detail: str, status: int = 422) -> None:
        super().__init__(code, detail, status)
        self.code = code
        self.detail = detail
        self.status = status

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class _Stop(BaseException):
    def __init__(self, reason: str, detail: str, step: str | None = None, retry_after: float | None = None) -> None:
        super().__init__(reason, detail, step, retry_after)
        self.retry_after = retry_after
        self.step = step
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class Stopped(_Stop, AfterlogError):
    """The ledger answered `stop`. `detail` is a sentence that a model can act on."""


class Stale(Stopped):
    """The write was not executed, as its resource may have changed since it was read. Read it again, and retry."""


class Halted(_Stop):
    """This attempt must not go on. It leaves the run's block as `Stopped`.

    It is no `Exception`, because agent frameworks retry those or show them to the model.
    """


class Parked(Halted):
    """A call has waited long enough for a person. It leaves the run's block as `NeedsApproval`."""

    def __init__(self, request: "NeedsApproval") -> None:
        super().__init__("approval", str(request))
        self.request = request


class Paused(BaseException):
    """An adapter raises this through a guarded call whose framework has stopped to ask a person."""


class NotKept(BaseException):
    """A model's call was answered from the ledger, and its tool has nothing to return. The adapter catches it."""


class Busy(AfterlogError):
    """Another attempt has the run, or it is held or being undone."""

    def __init__(self, run: str, reason: str) -> None:
        super().__init__(run, reason)
        self.run = run
        self.reason = reason

    def __str__(self) -> str:
        return f"Run {self.run} is {self.reason}. Try later, or pass wait=SECONDS."


class NeedsApproval(AfterlogError):
    """A person must decide at `url`: about the call of the request `approval`, or else about resuming the run."""

    def __init__(self, run: str, url: str, approval: str | None = None) -> None:
        super().__init__(run, url, approval)
        self.run = run
        self.url = url
        self.approval = approval

    def __str__(self) -> str:
        if self.approval:
            return f"Run {self.run} is parked until a person approves or denies its call at {self.url}"
        return f"Run {self.run} was interrupted. Approve its resumption at {self.url}"


class AlreadyDone(AfterlogError):
    """The run has completed. `result` is what it finished with."""

    def __init__(self, run: str, result: Any) -> None:
        super().__init__(run, result)
        self.run = run
        self.result = result

    def __str__(self) -> str:
        return f"Run {self.run} has already completed."


class Refused(Exception):
    """Raise this in a tool or an undo to state that it changed nothing."""
