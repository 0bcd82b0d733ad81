"""The processes of a running Afterlog, and how they are started and kept alive."""
