import pytest

from tests.support.executor import Order, PushExecutor


@pytest.fixture
def order(server):
    return Order(server.new_project())


@pytest.fixture
def executor(order):
    with PushExecutor(order.project) as running:
        yield running
