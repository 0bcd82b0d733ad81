"""The `celery` command as `up` runs it: the same, but quicker to start and to stop."""

from importlib import import_module

from afterlog.runtime import gc_tuning

if __name__ == "__main__":
    with gc_tuning.for_good():
        import django
        from celery.bin.celery import main

        import_module("afterlog.celery")
        django.setup()
        import_module("ledger.tasks")
    main()
