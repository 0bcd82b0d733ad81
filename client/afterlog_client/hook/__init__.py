"""`afterlog-hook`: records Claude Code's tool calls, and undoes its file edits."""
