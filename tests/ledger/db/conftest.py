import pytest
from django.db import connection


@pytest.fixture
def in_no_transaction(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        yield
        connection.close()
