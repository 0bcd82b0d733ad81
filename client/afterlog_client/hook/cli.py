"""The `afterlog-hook` command.

As a hook it prints nothing to standard output and never exits with 2: Claude Code would take either for a decision.
"""

import argparse
import json
import logging
import os
import shlex
import signal
import sys
import threading
from pathlib import Path

from afterlog_client.connection.transport import Json, Transport
from afterlog_client.errors import AfterlogError, Rejected, Unavailable
from afterlog_client.hook import executor, sender, settings, version
from afterlog_client.hook.machine import Machine, config_path, host_agent, read_object
from afterlog_client.hook.session import Session


def main() -> int:
    try:
        if len(sys.argv) == 1 and not sys.stdin.isatty():
            _record(_payload(sys.stdin.buffer.read()))
        else:
            options = _parser().parse_args()
            options.command(options)
    except (AfterlogError, OSError, ValueError) as error:
        print(f"afterlog-hook: {error}", *getattr(error, "__notes__", ()), file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="afterlog-hook", description="With no command, records the Claude Code hook event on standard input."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    made = {}
    for name, command, about in (
        ("install", _install, "add the hook to Claude Code's settings"),
        ("uninstall", _uninstall, "take the hook out of them"),
        ("serve", _serve, "undo file edits when the dashboard asks, until stopped"),
        ("flush", _flush, "deliver the events that wait, or say why that fails"),
    ):
        made[name] = commands.add_parser(name, help=about, description=about)
        made[name].set_defaults(command=command)
    for name in ("install", "uninstall"):
        where = made[name].add_mutually_exclusive_group()
        where.add_argument("--scope", choices=("user", "project", "local"), default="user", help="default: user")
        where.add_argument("--settings", type=Path, metavar="FILE", help="another settings file")
    install = made["install"]
    install.add_argument("--url", default=os.environ.get("AFTERLOG_URL"), help="default: AFTERLOG_URL")
    install.add_argument("--key", default=os.environ.get("AFTERLOG_KEY"), help="an agent key; default: AFTERLOG_KEY")
    install.add_argument("--agent", help="this machine's agent name; default: a new one, which is then kept")
    install.add_argument("--read", action="append", metavar="PATTERN", help="another tool that only reads; repeatable")
    install.add_argument("--claude-version", metavar="VERSION", help="default: what `claude --version` prints")
    install.add_argument(
        "--context",
        action=argparse.BooleanOptionalAction,
        help="also send your prompts, and what the model says before each call; default: as before, and off at first",
    )
    return parser


def _payload(sent: bytes) -> Json:
    try:
        payload = json.loads(sent)
    except ValueError as error:
        raise ValueError(f"Standard input must hold a Claude Code hook event, as JSON: {error}") from None
    if not isinstance(payload, dict):
        raise ValueError("Standard input must hold a Claude Code hook event, which is a JSON object.")
    needed = ["hook_event_name", "session_id"]
    if (event := payload.get("hook_event_name")) in settings.TOOL_EVENTS:
        needed += ["tool_name"] if event == "PermissionRequest" else ["tool_name", "tool_use_id"]
    for name in needed:
        if not (isinstance(payload.get(name), str) and payload[name]):
            raise ValueError(f"The hook event has no `{name}`, so it was not recorded.")
    return {**payload, "cwd": str(payload.get("cwd") or Path.cwd())}


def _record(payload: Json) -> None:
    machine = Machine.load()
    behind = sender.waiting(machine)
    with Session(machine, payload["session_id"]).locked() as session:
        session.hear(payload)
    if sender.waiting(machine):
        sender.dispatch(machine, wait=not behind)


def _install(options: argparse.Namespace) -> None:
    saved = read_object(config_path())
    url, key = options.url or saved.get("url"), options.key or saved.get("key")
    if not (url and key):
        raise ValueError(
            "Give the ledger's address and an agent key: --url and --key, or AFTERLOG_URL and AFTERLOG_KEY."
        )
    # Host names repeat, and an undo must reach the machine that has the file.
    agent = options.agent or saved.get("agent") or f"{host_agent()}-{os.urandom(3).hex()}"
    if len(agent) > 200 or not agent.isprintable():
        raise ValueError("--agent must be 1 to 200 printable characters.")
    context = saved.get("context") is True if options.context is None else options.context
    machine = Machine(url.rstrip("/"), key.strip(), agent, tuple(options.read or saved.get("reads", ())), context)
    claude = version.checked(options.claude_version)
    _check(machine)
    path = options.settings or settings.path_of(options.scope)
    # A project's shared file is read on other machines, where this one's paths mean nothing.
    command = "afterlog-hook" if options.scope == "project" else shlex.quote(str(Path(sys.argv[0]).absolute()))
    events = settings.events_of(claude)
    settings.add(path, command, events)
    machine.save()
    print(f"The hook is in {path}, and its key in {config_path()}.")
    print(f"New Claude Code sessions are recorded at {machine.url} as the agent {agent}.")
    if lacking := [event for event in settings.LATER_EVENTS if event not in events]:
        print(f"This Claude Code lacks the event {' and '.join(lacking)}. Install again once you have updated it.")
    if claude is None or options.scope == "project":
        lead = "Claude Code was not found here. " if claude is None else ""
        print(f"{lead}Whichever reads this file must be {version.OLDEST} or later: an older one ignores all of it.")
    if context:
        print("Each call is sent with your prompt and the model's words. To end that, install with --no-context.")
    print("To undo their edits from the dashboard, run: afterlog-hook serve")


def _check(machine: Machine) -> None:
    """The hook is silent about a key that the ledger refuses, so this is the time to say it."""
    try:
        Transport(machine.url, machine.key).post("/events", {"events": []}, patience=0)
    except Unavailable as error:
        print(f"afterlog-hook: {error}\nEvents will wait on disk until it does.", file=sys.stderr)
    except Rejected as error:
        if error.status not in (400, 422):  # Those are about the empty list, so the key was accepted.
            raise ValueError(f"Nothing was installed, since the ledger refused: {error}") from None


def _uninstall(options: argparse.Namespace) -> None:
    path = options.settings or settings.path_of(options.scope)
    print(f"The hook was taken out of {path}." if settings.remove(path) else f"The hook is not in {path}.")
    if config_path().exists():
        print(f"{config_path()} keeps the key and the agent name, which earlier edits need for their undo.")


def _serve(_: argparse.Namespace) -> None:
    machine, stop = Machine.load(), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print(f"Serving the undos of {machine.agent} from {machine.url}", flush=True)
    executor.serve(machine, stop)


def _flush(_: argparse.Namespace) -> None:
    machine = Machine.load()
    executor.review(machine)
    machine.outbox().recover(patience=0)
    if rejected := list(machine.spool().folder.glob("*.rejected")):
        print(f"The ledger rejected {len(rejected)} events, which are kept in {machine.spool().folder}.")
    print("No event is waiting.")
