#!/usr/bin/env python3
"""The `afterlog` command, under the name that Django projects use."""

from afterlog.cli import main

if __name__ == "__main__":
    main()
