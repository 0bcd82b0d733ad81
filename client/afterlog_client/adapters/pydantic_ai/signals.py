"""What the exceptions by which Pydantic AI steers a tool call prove about its effect."""

from collections.abc import Iterator

from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed

from afterlog_client.outcomes import MCP_REFUSALS

# These may come of no `TimeoutError` or `ConnectionError`, as when a server hangs up. Known by name, to import nothing.
_CUT_OFF = {
    *("ReadError", "ReadTimeout", "RemoteProtocolError"),  # httpx
    *("ServerDisconnectedError", "ClientPayloadError"),  # aiohttp
    *("IncompleteRead", "TimeoutExpired"),  # http.client and subprocess
}


def meaning(error: BaseException) -> str | None:
    """The outcome of a receipt. None for any other exception."""
    if isinstance(error, ApprovalRequired):
        return "paused"
    if isinstance(error, CallDeferred):
        return "paused" if error.kind == "question" else "deferred"
    if isinstance(error, ModelRetry | ToolFailed):
        # Pydantic AI makes a `ModelRetry` of a tool's timeout, and of an MCP server that never answered.
        return "unknown" if any(map(_is_cut_off, _chain(error, set()))) else "error"
    return None


def _chain(error: BaseException | None, met: set[int]) -> Iterator[BaseException]:
    """With the context that `from None` hides, as it does a tool's timeout."""
    if error is not None and id(error) not in met:
        met.add(id(error))
        yield error
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for other in (error.__cause__, error.__context__, *members):
            yield from _chain(other, met)


def _is_cut_off(error: BaseException) -> bool:
    rpc_code = getattr(getattr(error, "error", None), "code", None)  # MCP is an extra, so its class is not imported.
    if isinstance(rpc_code, int):
        return rpc_code not in MCP_REFUSALS
    if type(error).__name__ in _CUT_OFF:
        return True
    return isinstance(error, TimeoutError | ConnectionError) and not isinstance(error, ConnectionRefusedError)
