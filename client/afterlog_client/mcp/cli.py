"""The `afterlog-mcp` command."""

import argparse
import logging
import os
import sys
from pathlib import Path
from string import Template

from afterlog_client.errors import AfterlogError

USAGE = """\
%(prog)s [OPTIONS] -- COMMAND...        take the place of a server's command
       %(prog)s [OPTIONS] --upstream URL       or of a server at an address
       %(prog)s init [OPTIONS] ...             draft a configuration from the server's tools
       %(prog)s serve [OPTIONS] ...            only carry out undos and probes, with no host"""


def main() -> None:
    options = _options(sys.argv[1:])
    logging.basicConfig(format="afterlog-mcp: %(message)s")
    try:
        from afterlog_client.mcp.commands import run

        code = run(options)
    except ImportError as error:
        code = _complain(f"this needs the extra afterlog-client[mcp]: {error}")
    except (AfterlogError, OSError, ValueError) as error:
        code = _complain(error, *getattr(error, "__notes__", ()))
    # A thread may still wait for a host that does not read, or for a ledger that is down. Receipts are on disk by now.
    os._exit(code)


def _complain(*words: object) -> int:
    print("afterlog-mcp:", *words, file=sys.stderr, flush=True)
    return 1


def _options(arguments: list[str]) -> argparse.Namespace:
    about = "Records and guards the tool calls of an MCP server, in the ledger of AFTERLOG_URL and AFTERLOG_KEY."
    parser = argparse.ArgumentParser(prog="afterlog-mcp", usage=USAGE, description=about)
    parser.add_argument("task", nargs="?", choices=("init", "serve"), help=argparse.SUPPRESS)
    parser.add_argument("--agent", default="mcp", metavar="NAME", help="give each server its own; default: mcp")
    parser.add_argument("--run", metavar="ID", help="the run of every call; default: one for each session")
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file about the tools")
    parser.add_argument("--upstream", metavar="URL", help="the server's Streamable HTTP endpoint")
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        type=_header,
        metavar="'NAME: VALUE'",
        help="for --upstream; $VARIABLES in it are filled in",
    )
    parser.add_argument(
        "--listen", type=_port, metavar="PORT", help="serve http://127.0.0.1:PORT/mcp in place of stdio"
    )
    split = arguments.index("--") if "--" in arguments else len(arguments)
    if (
        split == len(arguments)
        and arguments
        and not arguments[0].startswith("-")
        and arguments[0] not in ("init", "serve")
    ):
        parser.error("put -- before the server's command")
    options = parser.parse_args(arguments[:split])
    options.command = arguments[split + 1 :]
    if bool(options.command) == bool(options.upstream):
        parser.error("give either the server's command after --, or --upstream URL")
    if options.header and not options.upstream:
        parser.error("--header is for --upstream")
    if options.task and options.listen is not None:
        parser.error(f"{options.task} serves no host, so it takes no --listen")
    return options


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    try:
        value = Template(value).substitute(os.environ).strip()
    except (KeyError, ValueError) as error:
        raise argparse.ArgumentTypeError(
            f"{name} has a variable that is not set ({error}). For a $, write $$"
        ) from None
    if not (colon and (name + value).isascii() and (name + value).isprintable()):
        raise argparse.ArgumentTypeError("a header is 'NAME: VALUE', in printable ASCII")
    return name.strip().lower(), value


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65_536):
        raise argparse.ArgumentTypeError("a port is a number up to 65535, or 0 for any")
    return int(text)
