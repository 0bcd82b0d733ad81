"""One module for each log format."""

from ingest.readers import openai_chat
from ingest.readers.log import Reader

READERS: tuple[Reader, ...] = (openai_chat,)
