"""Questions that pages, reports and the API ask of the ledger. Nothing here writes."""
