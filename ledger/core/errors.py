"""What the ledger answers when it will not do as asked."""

# What reading a record or a row can raise, once someone has tampered with it.
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


class Problem(Exception):
    """`code` is stable, for programs. `detail` tells a person what was wrong and what to do."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


class Invalid(Problem):
    """The request is wrong in itself."""


class Excessive(Invalid):
    """It asks for too much at once, and none of it was done. In parts, it may be taken."""


class Missing(Problem):
    """It names something that the project does not have."""


class Forbidden(Problem):
    """It is not this key's to read or to change."""


class Refused(Problem):
    """The state of the run does not allow it."""


class BadConfiguration(ValueError):
    """A change that cannot be made. The message is for the person who asked."""
