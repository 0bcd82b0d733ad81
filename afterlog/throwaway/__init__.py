"""A whole service in a temporary folder, for the `ledger` fixture of `afterlog_client.testing`."""
