"""The TOML file that says more about a server's tools than the server does."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator, model_validator

from afterlog_client.calls.declarations import Effect, OnStale, Repeat
from afterlog_client.mcp import blanks

Name = Annotated[str, Field(min_length=1, max_length=200)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Evidence = Annotated[str, Field(min_length=1)] | Annotated[dict[str, JsonValue], Field(min_length=1)]
"""A pattern to find in the result's text, or fields that the result has."""


class _Table(BaseModel, frozen=True):
    model_config = ConfigDict(extra="forbid", strict=True)


class Undo(_Table, frozen=True):
    tool: Name
    args: dict[str, JsonValue] = {}
    idempotent: bool = False

    @property
    def needs_result(self) -> bool:
        return "result" in blanks.names(self.args)


class Probe(_Table, frozen=True):
    tool: Name
    args: dict[str, JsonValue] = {}
    applied_if: Evidence
    not_applied_if: Evidence

    @field_validator("applied_if", "not_applied_if")
    @classmethod
    def _compiles(cls, evidence: Any) -> Any:
        try:
            re.compile(evidence if isinstance(evidence, str) else "")
        except re.error as error:
            raise ValueError(f"it is no regular expression: {error}") from None
        return evidence


class Tool(_Table, frozen=True):
    effect: Effect | None = None
    key: str | None = None
    match: list[str] | None = None
    resource: str | None = None
    title: str | None = None
    idempotent: bool = False
    commutes: bool = False
    on_stale: OnStale | None = None
    repeat: Repeat | None = None
    redact: list[str] = []
    timeout: Seconds = 900
    on_error: Literal["failed", "orphaned"] = "failed"
    undo: Undo | None = None
    probe: Probe | None = None

    @property
    def arguments(self) -> set[str]:
        """Those that it names."""
        of_undo = set(blanks.names(self.undo and self.undo.args)) - {"result"}
        return {*blanks.names([self.key, self.resource, self.title, self.probe and self.probe.model_dump()]), *of_undo}

    @property
    def is_about_a_write(self) -> bool:
        return bool(self.key or self.undo or self.probe)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if leaked := self.arguments.intersection(self.redact):
            raise ValueError(f"a blank would reveal {min(leaked)}, which is redacted")
        if self.effect == "read" and self.is_about_a_write:
            raise ValueError("a read has no key, undo or probe")
        if self.effect == "irreversible" and self.undo:
            raise ValueError("an irreversible tool has no undo")
        if self.on_stale == "stop" and not self.resource:
            raise ValueError("on_stale needs a resource")
        return self


class Config(_Table, frozen=True):
    approval_wait: Annotated[float, Field(ge=0, le=86_400)] = 120
    lease: Annotated[float, Field(ge=1, le=86_400)] = 15
    tools: dict[Name, Tool] = {}

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
            raise ValueError(f"{path}: {'; '.join(faults)}") from None
        except ValueError as error:
            raise ValueError(f"{path} is not TOML in UTF-8: {error}") from None

    def tool(self, name: str) -> Tool:
        return self.tools.get(name, _UNCONFIGURED)


_UNCONFIGURED = Tool()
