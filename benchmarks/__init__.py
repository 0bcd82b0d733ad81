"""What `make bench` runs: the write path, beside DBOS and COPY."""
