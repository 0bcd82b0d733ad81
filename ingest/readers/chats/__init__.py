"""Lists of messages, as models' APIs and agent frameworks keep them."""
