"""A `tools/call` request as the ledger is told of it."""

import logging
from typing import Any

from afterlog_client.calls.declarations import Call, Declaration, Repeat
from afterlog_client.calls.values import digest
from afterlog_client.connection.transport import Json, encode
from afterlog_client.mcp import blanks, catalogue, results
from afterlog_client.mcp.config import Tool, Undo
from afterlog_client.mcp.messages import Message

logger = logging.getLogger("afterlog_client")

LARGEST_VALUE = 1_000_000  # Bytes. The ledger keeps no more of arguments or of a result, by default.
_KEPT_OF_LARGE = 10_000  # Bytes of each argument, of a call that is larger than that.


class Misconfigured(Exception):
    pass


class Declared:
    def __init__(self, request: Message, options: Tool, listed: Json, repeat: Repeat | None) -> None:
        """`listed` is the server's own description of the tool. Raises `Misconfigured`."""
        name, known = request.params["name"], catalogue.arguments(listed)
        if known and (unknown := options.arguments.union(options.match or ()).difference(known)):
            raise Misconfigured(f"The configuration of {name} names {min(unknown)}, which is none of its arguments.")
        is_read = catalogue.is_read(listed) and not options.is_about_a_write
        declaration = Declaration(
            name,
            options.effect or ("read" if is_read else "write"),
            options.idempotent,
            match=options.match,
            repeat=options.repeat or repeat,
            redact=options.redact,
            commutes=options.commutes,
            timeout=options.timeout,
        )
        self._options = options
        args = request.params.get("arguments") or {}
        # A byte of the request takes at most six once it is escaped.
        self._call = Call(declaration, args if len(request.raw) < LARGEST_VALUE // 6 else _fitted(args), by_model=True)
        self.is_write = declaration.is_write
        self.intent: Json = self._call.fields() | {"across_runs": True, "on_stale": options.on_stale}
        self.intent |= self._filled(self.intent["args"]) | {"context": _trace(request)}

    @property
    def print(self) -> str:
        return self._call.print

    def success(self, result: Json) -> Json:
        """For its receipt."""
        given = {name: one for name, one in result.items() if name not in ("resultType", "_meta")}
        fields: Json = {}
        try:
            public = results.public(given, self._options.redact, self._call.args)
            if len(encode(public)) <= LARGEST_VALUE:
                fields = {"result": public, "result_form": results.FORM if public == given else None}
            if (undo := self._options.undo) and undo.needs_result:
                values = self.intent["args"] | {"result": results.value(public)}
                fields["undo"] = {"tool": undo.tool, "args": blanks.fill(undo.args, values)}
        except (RecursionError, blanks.Lacking) as fault:  # That it happened matters more.
            logger.warning("The receipt of %s is not whole: %s.", self._call.tool, fault)
        return fields

    def error(self, text: str) -> str:
        return str(results.public(text, self._options.redact, self._call.args))[:_KEPT_OF_LARGE]

    def _filled(self, args: Json) -> Json:
        options, fields = self._options, dict[str, Any]()
        for name in ("key", "resource", "title", "undo", "probe"):
            try:
                if isinstance(template := getattr(options, name), str):
                    fields[name] = blanks.text(template, args)
                elif isinstance(template, Undo) and template.needs_result:
                    # If a probe finds the result, no receipt will fill these in. The executor then does.
                    fields[name] = {"tool": template.tool, "args": template.args}
                elif template:
                    fields[name] = {"tool": template.tool, "args": blanks.fill(template.args, args)}
            except blanks.Lacking as lack:
                if name == "key":
                    raise Misconfigured(f"{self._call.tool} is known by its key, but {lack}.") from None
                logger.warning("A call of %s has no %s: %s.", self._call.tool, name, lack)
        return fields


def _fitted(args: Json) -> Json:
    """The server gets them whole. A digest still tells one large argument from another."""
    sizes = {name: len(encode(one)) for name, one in args.items()}
    if sum(sizes.values()) <= LARGEST_VALUE:
        return args
    large = (name for name, size in sizes.items() if size > _KEPT_OF_LARGE)
    return args | {name: f"{blanks.OMITTED}{sizes[name]} bytes, {digest(args[name])}]" for name in large}


def _trace(request: Message) -> Json | None:
    match str(request.meta.get("traceparent")).split("-"):
        case [_, trace, span, _]:
            return {"trace_id": trace, "span_id": span}
    return None
