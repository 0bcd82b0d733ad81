"""Tells a failure that passes when the database or the disk recovers from one that is a fault in Afterlog."""

import errno

from django.db import InterfaceError, OperationalError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_READ_ONLY = "25006"  # A standby answers so, and so does a hosted PostgreSQL whose disk is nearly full.


def is_outage(error: BaseException | None) -> bool:
    if error is None:
        return False
    return (
        isinstance(error, OperationalError | InterfaceError)  # Both drivers report a full disk as the first of these.
        or (isinstance(error, OSError) and error.errno in _NO_ROOM)
        or getattr(error, "sqlstate", None) == _READ_ONLY
        or is_outage(error.__cause__ or error.__context__)
    )
