import pytest

from afterlog.demo.shop import page
from afterlog.demo.shop.caller import Declined
from afterlog.demo.shop.database import Database

CHARGE = {"order": 1, "customer": "cus_81", "amount": 500}


@pytest.fixture
def shop(tmp_path):
    return Database(tmp_path / "shop.sqlite3")


def amounts(shop):
    with shop.open() as db:
        return [amount for (amount,) in db.execute("SELECT amount FROM payments ORDER BY id")]


def test_a_charge_is_repeated_under_a_new_key_and_not_under_the_same(shop):
    assert shop.perform("charge", "a", CHARGE) == shop.perform("charge", "a", CHARGE)
    assert amounts(shop) == [500]
    shop.perform("charge", "b", CHARGE)
    assert amounts(shop) == [500, 500]


def test_a_charge_is_refunded_once(shop):
    shop.perform("charge", "a", CHARGE)
    refund = {"order": 1, "charge_key": "a"}
    assert shop.perform("refund", "undo", refund) == shop.perform("refund", "undo", refund)
    with pytest.raises(Declined, match="no unrefunded charge"):
        shop.perform("refund", "another", refund)
    assert amounts(shop) == [500, -500]


def test_the_page_shows_what_agents_sent_as_text(shop):
    shop.perform("send_mail", "a", {"order": 1, "recipient": "cus_81", "subject": "<b>$net</b>"})
    with shop.open() as db:
        assert "&lt;b&gt;$net&lt;/b&gt;" in page.render(db, "/")
