"""An event's `context` as it arrives. Nothing in it may cost the event its answer."""

from contextlib import suppress

from ledger.core.json_text import Json
from ledger.core.protocol.events import Context, read_id

LONGEST_MESSAGE = 10_000  # Characters: a few pages.
CUT = "… [cut]"
# Each message, and the fact of a step that has the `seq` of the event whose payload holds it.
MESSAGES = {"user_message": "user_message_seq", "model_message": "model_message_seq"}


def cut(message: str) -> str:
    return message if len(message) <= LONGEST_MESSAGE else message[: LONGEST_MESSAGE - len(CUT)] + CUT


def split(sent: object) -> tuple[Json, object]:
    """The members that the ledger understands, and whatever else was sent, or None."""
    if not isinstance(sent, dict) or not sent:
        return {}, sent
    known: Json = {}
    for name in Context.model_fields:
        value = sent.get(name)
        if value is None or value == "":
            known[name] = ""
        elif name not in MESSAGES:
            with suppress(ValueError):
                known[name] = read_id(value)
        elif isinstance(value, str):
            known[name] = cut(value)
    rest = {name: value for name, value in sent.items() if name not in known}
    return {name: value for name, value in known.items() if value.strip()}, rest or None
