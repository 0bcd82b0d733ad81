"""Wiring: settings, addresses, Celery, the command line and the supervisor behind `afterlog up`."""
