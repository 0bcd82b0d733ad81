"""What the ledger tells an agent or a handler about steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Step:
    """One tool call.

    Pass `idempotency_key` to the outside service. In a tool and in its probe it is the call's
    key. In an undo it is the undo's own, and the key of the call being undone is `call_key`.
    """

    id: str
    run: str
    tool: str
    args: Any = field(default_factory=dict)
    idempotency_key: str = ""
    call_key: str = ""
    try_number: int = 0
    state: str = "running"
    title: str = ""
    result: Any = None
    error: Any = None
    handler_args: Mapping[str, Any] = field(default_factory=dict)
    """In an undo or a probe: the arguments that the step declared for that handler.

    In a tool that has `prepare`: those of its undo.
    """
    flags: tuple[str, ...] = ()
    omitted: bool = False
    """The brief left out large `args` or a large `result`; `run.step(id)` has them."""

    @classmethod
    def parse(cls, run: str, fields: Mapping[str, Any]) -> Self:
        key = fields.get("idempotency_key") or ""
        return cls(
            id=fields["step"],
            run=run,
            tool=fields.get("tool") or "",
            args={} if fields.get("args") is None else fields["args"],
            idempotency_key=key,
            call_key=key,
            try_number=fields.get("try") or 0,
            state=fields.get("state") or "",
            title=fields.get("title") or "",
            result=fields.get("result"),
            error=fields.get("error"),
            flags=tuple(fields.get("flags") or ()),
            omitted=bool(fields.get("omitted")),
        )


@dataclass(frozen=True)
class Brief:
    """What earlier attempts did. `text` says it in a paragraph that fits in a prompt."""

    text: str = ""
    done: tuple[Step, ...] = ()
    unknown: tuple[Step, ...] = ()
    undone: tuple[Step, ...] = ()
    remaining: tuple[Step, ...] = ()
    approved: tuple[Step, ...] = ()
    """Calls that a person has approved, to be made with just these `args`."""
    checkpoint: Any = None
    notes: tuple[Any, ...] = ()
    why: Any = None
    turn: str | None = None

    @classmethod
    def parse(cls, run: str, fields: Mapping[str, Any]) -> Self:
        def steps(name: str) -> tuple[Step, ...]:
            return tuple(Step.parse(run, step) for step in fields.get(name) or ())

        return cls(
            text=fields.get("text") or "",
            done=steps("done"),
            unknown=steps("unknown"),
            undone=steps("undone"),
            remaining=steps("remaining"),
            approved=steps("approved"),
            checkpoint=fields.get("checkpoint"),
            notes=tuple(fields.get("notes") or ()),
            why=fields.get("why"),
            turn=fields.get("turn"),
        )
