"""One module for each log format."""

from ingest.readers import chats, claude_code, codex, events, otlp
from ingest.readers.log import Reader

READERS: tuple[Reader, ...] = (otlp, events, codex, claude_code, chats)
