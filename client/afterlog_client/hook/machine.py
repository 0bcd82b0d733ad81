"""What the hook knows of this machine: its ledger, its agent name and its folders."""

import json
import os
import socket
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from afterlog_client.connection.outbox import Outbox
from afterlog_client.connection.spool import Spool, default_folder
from afterlog_client.folder import Folder
from afterlog_client.hook.delivery import SessionTransport

PRIVATE = 0o600


def config_path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "afterlog" / "hook.json"


def host_agent() -> str:
    return f"claude-code-{socket.gethostname().partition('.')[0]}"


def read_object(path: Path) -> dict[str, Any]:
    """A missing or blank file is an empty object."""
    try:
        found = json.loads(path.read_bytes().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise ValueError(f"{path} is not JSON, and was left as it is: {error}") from None
    if not isinstance(found, dict):
        raise ValueError(f"{path} does not hold a JSON object, and was left as it is.")
    return found


def write_object(path: Path, content: dict[str, Any], mode: int | None = None) -> None:
    """All at once, through a link if it is one, and with the mode that it had unless one is given."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    folder = Folder(target.parent)
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    # A lone surrogate becomes its JSON escape.
    folder.put(target.name, text.encode(errors="backslashreplace"), mode or folder.mode(target.name))


@dataclass(frozen=True)
class Machine:
    url: str
    key: str
    agent: str
    reads: tuple[str, ...] = ()
    """Patterns for the names of more tools that only read."""
    context: bool = False
    """Whether prompts, and what the model says before a call, are sent."""

    @classmethod
    def load(cls) -> Self:
        """What the installer saved comes first: a shell's AFTERLOG_KEY may be that of an agent being developed."""
        saved = read_object(config_path())
        url, key = (saved.get(name) or os.environ.get(f"AFTERLOG_{name.upper()}") for name in ("url", "key"))
        if not (url and key):
            raise ValueError("No ledger is set. Run: afterlog-hook install --url ADDRESS --key AGENT_KEY")
        agent, reads = saved.get("agent") or host_agent(), tuple(saved.get("reads", ()))
        return cls(url.rstrip("/"), key, agent, reads, saved.get("context") is True)

    def save(self) -> None:
        write_object(config_path(), asdict(self), PRIVATE)

    def spool(self) -> Spool:
        # Named by the agent and not the key, so that what a revoked key could not deliver goes with the next one.
        spool = Spool(default_folder(), self.url, self.agent)
        spool.prepare()
        return spool

    def outbox(self) -> Outbox:
        return Outbox(SessionTransport(self.url, self.key), self.spool())

    def folder(self, name: str) -> Path:
        """A private folder, beside the events that wait."""
        folder = self.spool().folder / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder
