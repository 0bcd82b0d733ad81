"""The example agents. To add one, write a module that fits `afterlog.demo.example.Example`, and name it here."""

EXAMPLES = (
    "fulfilment",
    "stocktake",
    "rename",
    "restock",
    "support",
    "reminder",
    "handbook",
    "refunds",
    "runaway",
    "pricing",
    "loyalty",
    "billing",
)
