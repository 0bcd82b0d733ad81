"""Joins a host's transport to a server's. What HTTP needs takes a second to import, so stdio does without it."""

import asyncio
import os
import selectors
import signal
import socket
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from afterlog_client.connection.outbox import Outbox
from afterlog_client.connection.spool import Spool, default_folder
from afterlog_client.connection.transport import Transport
from afterlog_client.errors import AfterlogError
from afterlog_client.mcp import results
from afterlog_client.mcp.catalogue import Catalogue
from afterlog_client.mcp.config import Config
from afterlog_client.mcp.draft import draft
from afterlog_client.mcp.executor import Executor
from afterlog_client.mcp.proxy import Proxy
from afterlog_client.mcp.runs import Ledger
from afterlog_client.mcp.transports.child import Child
from afterlog_client.mcp.transports.pipe import Pipe, connected
from afterlog_client.mcp.transports.stdio import Stdio
from afterlog_client.off import is_off

if TYPE_CHECKING:
    from afterlog_client.mcp.transports.exchange import Server

THREADS = 64  # Each call that waits for the ledger holds one.


def run(options: Namespace) -> int:
    loop = asyncio.SelectorEventLoop(selectors.PollSelector())  # Unlike epoll, it takes a file as standard input.
    loop.set_default_executor(ThreadPoolExecutor(THREADS))
    return loop.run_until_complete(_init(options) if options.task == "init" else _serve(options))


async def _init(options: Namespace) -> int:
    if options.config and options.config.exists():
        raise FileExistsError(f"{options.config} exists, and was left as it is.")
    catalogue = Catalogue()
    async with connected(await _pipe(options, catalogue)) as ask:
        answer = await catalogue.read(ask)
    if "tools" not in answer.result:
        raise ConnectionError(f"the server did not list its tools: {results.words(answer)}")
    if options.config:
        options.config.write_text(draft(catalogue.tools), "utf-8")
        print(f"Drafted {options.config}, with {len(catalogue.tools)} tools.", flush=True)
    else:
        print(draft(catalogue.tools), end="", flush=True)
    return 0


async def _serve(options: Namespace) -> int:
    config = Config.load(options.config) if options.config else Config()
    ledger = None if is_off() else Ledger(_outbox(), options.agent, config.lease)
    proxy, stop, loop = Proxy(ledger, config, options.run), asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    try:
        if options.task == "serve" or options.listen is not None:
            await _serve_until_stopped(options, proxy, stop)
        elif not await Stdio(proxy, pipe := await _pipe(options, proxy.catalogue)).serve(stop):
            raise ConnectionError(pipe.end)
    finally:
        if ledger:
            await asyncio.wait([asyncio.create_task(asyncio.to_thread(_flush, ledger))], timeout=1)
    return 0


async def _serve_until_stopped(options: Namespace, proxy: Proxy, stop: asyncio.Event) -> None:
    from afterlog_client.mcp.transports import http
    from afterlog_client.mcp.transports.http_pipe import HttpPipe

    server = _server(options, proxy.catalogue)
    executor = Executor(proxy, lambda: connected(HttpPipe(server, proxy.catalogue)))
    if options.task == "serve" and not executor.has_work:
        raise ValueError("there is nothing to serve: --config gives no tool an undo or a probe.")
    executor.start()
    try:
        if options.task == "serve":
            print(f"Carrying out the undos and probes of {options.agent}.", file=sys.stderr, flush=True)
            await stop.wait()
        else:
            listener = socket.create_server(("127.0.0.1", options.listen))
            print(f"Listening at http://127.0.0.1:{listener.getsockname()[1]}{http.PATH}", file=sys.stderr, flush=True)
            await http.serve(http.App(proxy, server), listener, stop)
    finally:
        await executor.stop(5)
        await server.close()


def _server(options: Namespace, catalogue: Catalogue) -> "Server":
    from afterlog_client.mcp.transports.children import Children
    from afterlog_client.mcp.transports.remote import Remote

    return Remote(options.upstream, dict(options.header)) if options.upstream else Children(options.command, catalogue)


async def _pipe(options: Namespace, catalogue: Catalogue) -> Pipe:
    if options.command:
        return await Child.start(options.command)
    from afterlog_client.mcp.transports.http_pipe import HttpPipe

    return HttpPipe(_server(options, catalogue), catalogue)


def _flush(ledger: Ledger) -> None:
    with suppress(AfterlogError):  # The next process on this machine delivers what is left.
        ledger.outbox.flush(0)


def _outbox() -> Outbox:
    url, key = (os.environ.get(name, "").strip() for name in ("AFTERLOG_URL", "AFTERLOG_KEY"))
    if not (url and key):
        raise ValueError("set AFTERLOG_URL and AFTERLOG_KEY, in the `env` of the host's entry for this server.")
    outbox = Outbox(Transport(url, key), Spool(default_folder(), url.rstrip("/"), key))
    outbox.spool.prepare()
    return outbox
