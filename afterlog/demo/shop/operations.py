"""What the shop can be asked to do. Amounts are in cents."""

import json
import sqlite3
import zlib
from dataclasses import dataclass
from typing import Any

from afterlog.demo.shop.caller import Declined

Answer = dict[str, Any]

FIRST_ORDER = 1042
QUOTES = {"east": 7400, "north": 6100, "west": 6900}


@dataclass(frozen=True)
class Operations:
    """One request: each public method is an operation, and runs in a transaction of its own."""

    db: sqlite3.Connection
    key: str

    def place_order(self, customer: str, items: dict[str, int], coupon: str | None = None) -> Answer:
        order = self._insert(
            "INSERT INTO orders SELECT coalesce(max(id) + 1, ?), ?, ?, ?, 0 FROM orders",
            FIRST_ORDER,
            customer,
            json.dumps(items),
            coupon,
        )
        return {"order": order}

    def get_order(self, order: int) -> Answer:
        row = self._one(f"order {order}", "SELECT * FROM orders WHERE id = ?", order)
        items = json.loads(row["items"])
        price = sum(self.get_stock(sku)["price"] * quantity for sku, quantity in items.items())
        total = price * (100 - row["discount"]) // 100
        return {"order": order, "customer": row["customer"], "items": items, "coupon": row["coupon"], "total": total}

    def get_stock(self, sku: str) -> Answer:
        return self._one(sku, "SELECT * FROM stock WHERE sku = ?", sku)

    def get_customer(self, customer: str) -> Answer:
        return self._one(customer, "SELECT id, zone FROM customers WHERE id = ?", customer)

    def get_rates(self, parcels: int) -> Answer:
        return {"service": "next day", "price": 450 * parcels}

    def apply_coupon(self, order: int, code: str) -> Answer:
        coupon = self._one(code, "SELECT * FROM coupons WHERE code = ?", code)
        if coupon["expired"]:
            raise Declined(f"{code} has expired")
        self.db.execute("UPDATE orders SET discount = ? WHERE id = ?", (coupon["percent"], order))
        return {"percent": coupon["percent"], "total": self.get_order(order)["total"]}

    def remove_coupon(self, order: int) -> Answer:
        self.db.execute("UPDATE orders SET discount = 0 WHERE id = ?", (order,))
        return {"total": self.get_order(order)["total"]}

    def set_ticket(self, order: int, state: str) -> Answer:
        self.db.execute("INSERT OR REPLACE INTO tickets VALUES (?, ?)", (order, state))
        return {"ticket": f"T-{order}", "state": state}

    def reserve(self, order: int, sku: str, quantity: int) -> Answer:
        if self.get_stock(sku)["available"] < quantity:
            raise Declined(f"{sku} is out of stock")
        self.db.execute("UPDATE stock SET available = available - ? WHERE sku = ?", (quantity, sku))
        self.db.execute("INSERT INTO reservations VALUES (NULL, ?, ?, ?)", (order, sku, quantity))
        return {"reserved": quantity, "available": self.get_stock(sku)["available"]}

    def release(self, order: int, sku: str) -> Answer:
        held = self._one(
            f"reservation of {sku} for order {order}",
            "SELECT * FROM reservations WHERE order_id = ? AND sku = ?",
            order,
            sku,
        )
        self.db.execute("DELETE FROM reservations WHERE id = ?", (held["id"],))
        self.db.execute("UPDATE stock SET available = available + ? WHERE sku = ?", (held["quantity"], sku))
        return {"released": held["quantity"], "available": self.get_stock(sku)["available"]}

    def charge(self, order: int, customer: str, amount: int) -> Answer:
        """Like a card network, this does not ask whether the order was paid before."""
        if self._one(customer, "SELECT card FROM customers WHERE id = ?", customer)["card"] != "valid":
            raise Declined(f"the card of {customer} was declined")
        payment = self._insert(
            "INSERT INTO payments VALUES (NULL, ?, ?, ?, ?, NULL)", order, customer, amount, self.key
        )
        return {"charge": f"ch_{payment}", "amount": amount}

    def refund(self, order: int, charge_key: str) -> Answer:
        charge = self._one(
            f"unrefunded charge for order {order} under that key",
            """SELECT * FROM payments AS charge WHERE order_id = ? AND request_key = ? AND refunds IS NULL
               AND NOT EXISTS (SELECT 1 FROM payments WHERE refunds = charge.id)""",
            order,
            charge_key,
        )
        payment = self._insert(
            "INSERT INTO payments VALUES (NULL, ?, ?, ?, ?, ?)",
            order,
            charge["customer"],
            -charge["amount"],
            self.key,
            charge["id"],
        )
        return {"refund": f"re_{payment}", "amount": charge["amount"]}

    def find_charges(self, key: str) -> Answer:
        query = "SELECT 'ch_' || id AS charge, amount FROM payments WHERE request_key = ? AND refunds IS NULL"
        return {"data": [dict(row) for row in self.db.execute(query, (key,))]}

    def refund_charge(self, charge: str, note: str = "") -> Answer:
        found = self._one(f"charge {charge}", "SELECT * FROM payments WHERE 'ch_' || id = ?", charge)
        return self.refund(found["order_id"], found["request_key"]) | {"note": note}

    def book_courier(self, order: int, parcels: int) -> Answer:
        zone = self.get_customer(self.get_order(order)["customer"])["zone"]
        if zone != "city":
            raise Declined(f"no courier serves the {zone} zone")
        shipment = self._insert("INSERT INTO shipments VALUES (NULL, ?, 'booked')", order)
        return {"tracking": f"TRK-{shipment:05d}", "parcels": parcels}

    def cancel_courier(self, order: int) -> Answer:
        cancelled = self.db.execute("UPDATE shipments SET state = 'cancelled' WHERE order_id = ?", (order,))
        return {"cancelled": cancelled.rowcount}

    def send_mail(self, recipient: str, subject: str, order: int | None = None) -> Answer:
        message = self._insert("INSERT INTO mail VALUES (NULL, ?, ?)", recipient, subject)
        return {"message": f"msg_{message}"} | ({} if order is None else {"order": order})

    def get_mail(self, starting: str) -> Answer:
        found = self.db.execute("SELECT 'msg_' || id AS message FROM mail WHERE instr(subject, ?) = 1", (starting,))
        return dict(found.fetchone() or {})

    def begin_invoice(self) -> Answer:
        return {"invoice": self._insert("INSERT INTO invoices VALUES (NULL)")}

    def begin_campaign(self) -> Answer:
        return {"campaign": self._insert("INSERT INTO campaigns VALUES (NULL)")}

    def begin_claim(self, cents: int) -> Answer:
        return {"claim": self._insert("INSERT INTO claims VALUES (NULL, ?, 0)", cents)}

    def get_claim(self, claim: int) -> Answer:
        return self._one(f"claim {claim}", "SELECT id AS claim, cents, paid FROM claims WHERE id = ?", claim)

    def pay_claim(self, claim: int, cents: int) -> Answer:
        self.db.execute("UPDATE claims SET paid = paid + ? WHERE id = ?", (cents, claim))
        return {"paid": self.get_claim(claim)["paid"]}

    def begin_question(self, tokens: int) -> Answer:
        return {"question": self._insert("INSERT INTO questions VALUES (NULL, ?)", tokens)}

    def get_credit(self, question: int) -> Answer:
        return self._one(f"question {question}", "SELECT tokens FROM questions WHERE id = ?", question)

    def add_credit(self, question: int, tokens: int) -> Answer:
        self.db.execute("UPDATE questions SET tokens = tokens + ? WHERE id = ?", (tokens, question))
        return self.get_credit(question)

    def begin_purchase(self, blanks: int) -> Answer:
        return {"purchase": self._insert("INSERT INTO purchases VALUES (NULL, ?)", blanks)}

    def get_quote(self, purchase: int, supplier: str) -> Answer:
        if supplier not in QUOTES:
            raise Declined(f"there is no supplier {supplier}")
        blank = "UPDATE purchases SET blanks = blanks - 1 WHERE id = ? AND blanks > 0"
        if QUOTES[supplier] == min(QUOTES.values()) and self.db.execute(blank, (purchase,)).rowcount:
            return {}
        return {"supplier": supplier, "price": QUOTES[supplier]}

    def buy(self, purchase: int, supplier: str) -> Answer:
        self._insert("INSERT INTO bought VALUES (NULL, ?, ?)", purchase, supplier)
        return self.get_purchase(purchase)

    def get_purchase(self, purchase: int) -> Answer:
        found = self.db.execute("SELECT purchase, supplier FROM bought WHERE purchase = ?", (purchase,))
        return dict(found.fetchone() or {})

    def cancel_purchase(self, purchase: int) -> Answer:
        return {"cancelled": self.db.execute("DELETE FROM bought WHERE purchase = ?", (purchase,)).rowcount}

    def begin_deploy(self) -> Answer:
        return {"deploy": self._insert("INSERT INTO deploys VALUES (NULL)")}

    def get_price(self, item: str) -> Answer:
        return self._one(item, "SELECT cents FROM prices WHERE item = ?", item)

    def set_price(self, item: str, cents: int) -> Answer:
        self.db.execute("UPDATE prices SET cents = ? WHERE item = ?", (cents, item))
        return self.get_price(item)

    def begin_member(self) -> Answer:
        return {"member": self._insert("INSERT INTO members VALUES (NULL, 100)")}

    def get_points(self, member: int) -> Answer:
        return self._one(f"member {member}", "SELECT points FROM members WHERE id = ?", member)

    def set_points(self, member: int, points: int) -> Answer:
        self.db.execute("UPDATE members SET points = ? WHERE id = ?", (points, member))
        return self.get_points(member)

    def begin_stocktake(self) -> Answer:
        return {"stocktake": self._insert("INSERT INTO stocktakes VALUES (NULL)")}

    def get_shelf(self, shelf: str) -> Answer:
        return {"shelf": shelf, "units": zlib.crc32(shelf.encode()) % 90 + 10}

    def record_count(self, stocktake: int, shelf: str, units: int) -> Answer:
        self.db.execute("INSERT OR REPLACE INTO counts VALUES (?, ?, ?)", (stocktake, shelf, units))
        return {"shelf": shelf, "units": units}

    def get_count(self, stocktake: int, shelf: str) -> Answer:
        row = self.db.execute("SELECT shelf, units FROM counts WHERE stocktake = ? AND shelf = ?", (stocktake, shelf))
        return dict(row.fetchone() or {})

    def discard_count(self, stocktake: int, shelf: str) -> Answer:
        gone = self.db.execute("DELETE FROM counts WHERE stocktake = ? AND shelf = ?", (stocktake, shelf))
        return {"discarded": gone.rowcount}

    def _one(self, what: str, query: str, *values: object) -> Answer:
        row = self.db.execute(query, values).fetchone()
        if row is None:
            raise Declined(f"there is no {what}")
        return dict(row)

    def _insert(self, statement: str, *values: object) -> int | None:
        return self.db.execute(statement, values).lastrowid
