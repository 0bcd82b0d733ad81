"""Measurements behind the performance figures. Run each from the checkout: `python -m benchmarks.NAME --help`."""
