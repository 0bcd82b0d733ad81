"""The way to the ledger: HTTP, and receipts that wait on disk for it."""
