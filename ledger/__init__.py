"""The truth: events, the rules that decide them, and what is derived from them."""
