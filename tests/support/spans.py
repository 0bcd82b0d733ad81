"""Export requests in OTLP's JSON."""

TRACE = "ab" * 16


def span(number, parent=0, attributes=None, **fields):
    wrapped = [
        {"key": key, "value": {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}}
        for key, value in (attributes or {}).items()
    ]
    start = (1_700_000_000 + number) * 10**9
    ids = {"traceId": TRACE, "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": start + 10**8}
    return {**ids, **times, "name": f"span {number}", "attributes": wrapped, **fields}


def tool(number, parent=0, name="book", args='{"seat": "4C"}', **fields):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    content = {"gen_ai.tool.call.arguments": args, "gen_ai.tool.call.result": "done"}
    return span(number, parent, attributes | content, **fields)


def model(number, parent, tokens):
    return span(number, parent, {"gen_ai.usage.input_tokens": tokens - 1, "gen_ai.usage.output_tokens": 1})


def export(*spans):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "packer"}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}
