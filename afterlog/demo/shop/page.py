"""The shop's one page: what really happened, whatever the agents believe."""

import sqlite3
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template

ROWS = 100


def render(db: sqlite3.Connection, dashboard: str) -> str:
    charged, refunded = db.execute("SELECT total(max(amount, 0)), total(max(-amount, 0)) FROM payments").fetchone()
    return Template(Path(__file__).with_name("page.html").read_text()).substitute(
        dashboard=escape(dashboard),
        charged=_dollars(charged),
        refunded=_dollars(refunded),
        net=_dollars(charged - refunded),
        payments=_payments(db),
        stock=_stock(db),
        prices=_prices(db),
        members=_members(db),
        claims=_claims(db),
        mail=_mail(db),
        purchases=_purchases(db),
    )


def _payments(db: sqlite3.Connection) -> str:
    payments = db.execute(
        """SELECT *, EXISTS (SELECT 1 FROM payments WHERE refunds = payment.id) AS returned
           FROM payments AS payment ORDER BY id DESC LIMIT ?""",
        (ROWS,),
    )
    rows = []
    for payment in payments:
        kind = "refund" if payment["refunds"] else "reversed" if payment["returned"] else "charge"
        order, customer, key = (escape(str(payment[name])) for name in ("order_id", "customer", "request_key"))
        about = f"<b>Order {order}</b> {customer}<code>{key}</code>"
        rows.append([about, f'<span class="tag {kind}">{kind}</span>', _dollars(payment["amount"])])
    return _table(["Order and idempotency key", "Kind", "Amount"], rows, "No payments yet.")


def _stock(db: sqlite3.Connection) -> str:
    stock = db.execute(
        """SELECT *, (SELECT total(quantity) FROM reservations WHERE sku = stock.sku) AS reserved
           FROM stock ORDER BY sku"""
    )
    rows = (
        [f"<b>{escape(item['sku'])}</b> {escape(item['name'])}", f"{item['reserved']:,.0f}", f"{item['available']:,}"]
        for item in stock
    )
    return _table(["Item", "Reserved", "Available"], rows, "No stock.")


def _prices(db: sqlite3.Connection) -> str:
    prices = db.execute("SELECT item, cents FROM prices ORDER BY item")
    return _table(["Item", "Price"], ([escape(item), _dollars(cents)] for item, cents in prices), "No prices.")


def _members(db: sqlite3.Connection) -> str:
    members = db.execute("SELECT id, points FROM members ORDER BY id DESC LIMIT ?", (ROWS,))
    rows = ([f"Member {member}", escape(str(points))] for member, points in members)
    return _table(["Member", "Points"], rows, "No members yet.")


def _claims(db: sqlite3.Connection) -> str:
    claims = db.execute("SELECT id, cents, paid FROM claims ORDER BY id DESC LIMIT ?", (ROWS,))
    rows = ([f"Claim {claim}", _dollars(cents), _dollars(paid)] for claim, cents, paid in claims)
    return _table(["Claim", "Asked", "Paid"], rows, "No claims yet.")


def _mail(db: sqlite3.Connection) -> str:
    mail = db.execute("SELECT subject, recipient FROM mail ORDER BY id DESC LIMIT ?", (ROWS,))
    return _table(["Subject", "To"], ([escape(text) for text in message] for message in mail), "No mail yet.")


def _purchases(db: sqlite3.Connection) -> str:
    bought = db.execute("SELECT 'Purchase ' || purchase, supplier FROM bought ORDER BY id DESC LIMIT ?", (ROWS,))
    return _table(["Purchase", "From"], ([escape(text) for text in row] for row in bought), "Nothing bought yet.")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], if_empty: str) -> str:
    """Cells are HTML."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if body else f"<p>{if_empty}</p>"


def _dollars(cents: float) -> str:
    return f"{'&minus;' if cents < 0 else ''}${abs(cents) / 100:,.2f}"
