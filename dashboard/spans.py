"""Lengths of time, in words."""


def age(seconds: float) -> str:
    """One whole unit. static/afterlog/times.js keeps it ticking by the same steps."""
    seconds = max(seconds, 0)
    if seconds < 60:
        return f"{int(seconds)} s"
    if seconds < 3600:
        return f"{int(seconds // 60)} min"
    if seconds < 2 * 86400:
        return f"{int(seconds // 3600)} h"
    return f"{int(seconds // 86400)} days"


def duration(seconds: float) -> str:
    """As `age`, but exact enough to compare tool calls."""
    if seconds < 0.001:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s".replace(".0 ", " ")
    if seconds < 3600:
        return f"{seconds / 60:.1f} min".replace(".0 ", " ")
    return age(seconds)
