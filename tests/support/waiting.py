import time


def wait_for(condition, timeout=60, message=None):
    """Call `condition` until its answer is true, and return that answer. The timeout is only there to end a failure."""
    deadline = time.monotonic() + timeout
    while not (answer := condition()):
        if time.monotonic() > deadline:
            code = getattr(condition, "__code__", None)
            what = message or (f"{code.co_filename}:{code.co_firstlineno}" if code else repr(condition))
            raise AssertionError(f"Still {answer!r} after {timeout} s: {what}")
        time.sleep(0.05)
    return answer
