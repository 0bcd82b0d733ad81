"""Fulfils orders. One is killed after its charge, one fails half-way, one backs out by itself, and the rest finish."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from afterlog.demo.example import Job
from afterlog.demo.shop.caller import Declined, ask
from afterlog_client import Afterlog, Call, Run, Step, current_step

Answer = dict[str, Any]

LATER_ORDERS = 60
SECONDS_BETWEEN_ORDERS = 45

log = Afterlog(agent="fulfilment")


def change(operation: str, **args: Any) -> Answer:
    """In a tool this passes on the call's idempotency key, and in an undo the undo's own."""
    return ask(operation, current_step().idempotency_key, **args)


@log.tool(effect="read", title="order {order}")
def get_order(order: int) -> Answer:
    return ask("get_order", order=order)


@log.tool(effect="read", title="{sku}")
def get_stock(sku: str) -> Answer:
    return ask("get_stock", sku=sku)


@log.tool(effect="read", title="{customer}")
def get_customer(customer: str) -> Answer:
    return ask("get_customer", customer=customer)


@log.tool(effect="read", title="parcels: {parcels}")
def get_rates(parcels: int) -> Answer:
    return ask("get_rates", parcels=parcels)


@log.tool(key="coupon:{order}", title="{code}", not_applied=Declined)
def apply_coupon(order: int, code: str) -> Answer:
    return change("apply_coupon", order=order, code=code)


@apply_coupon.undo
def remove_coupon(step: Step) -> Answer:
    return change("remove_coupon", order=step.args["order"])


@log.tool(key="open-ticket:{order}", title="T-{order}", not_applied=Declined)
def open_ticket(order: int) -> Answer:
    return change("set_ticket", order=order, state="open")


@open_ticket.undo
def cancel_ticket(step: Step) -> Answer:
    return change("set_ticket", order=step.args["order"], state="cancelled")


@log.tool(key="reserve:{order}:{sku}", title="{quantity} of {sku}", not_applied=Declined)
def reserve_stock(order: int, sku: str, quantity: int) -> Answer:
    return change("reserve", order=order, sku=sku, quantity=quantity)


@reserve_stock.undo
def release_stock(step: Step) -> Answer:
    return change("release", order=step.args["order"], sku=step.args["sku"])


@log.tool(undoes="reserve:{order}:{sku}", title="{sku}", not_applied=Declined)
def return_to_shelf(order: int, sku: str) -> Answer:
    return change("release", order=order, sku=sku)


# It has no probe on purpose: if its receipt is lost, only a person can say whether the card was charged.
@log.tool(
    key="charge:{order}",
    resource="card:{customer}",
    commutes=True,
    title="${dollars:.2f} to {customer}",
    not_applied=Declined,
)
def charge_card(order: int, customer: str, dollars: float) -> Answer:
    return change("charge", order=order, customer=customer, amount=round(dollars * 100))


@charge_card.undo
def refund_charge(step: Step) -> Answer:
    # By the charge's key and not its result, which a step settled by hand may lack.
    return change("refund", order=step.args["order"], charge_key=step.call_key)


@log.tool(key="courier:{order}", title="parcels: {parcels}", not_applied=Declined)
def book_courier(order: int, parcels: int) -> Answer:
    return change("book_courier", order=order, parcels=parcels)


@book_courier.undo
def cancel_courier(step: Step) -> Answer:
    return change("cancel_courier", order=step.args["order"])


@log.tool(effect="irreversible", title="{subject}", not_applied=Declined)
def send_email(order: int, customer: str, subject: str) -> Answer:
    return change("send_mail", order=order, recipient=customer, subject=subject)


@log.tool(key="close-ticket:{order}", title="T-{order}", not_applied=Declined)
def close_ticket(order: int) -> Answer:
    return change("set_ticket", order=order, state="closed")


@close_ticket.undo
def reopen_ticket(step: Step) -> Answer:
    return change("set_ticket", order=step.args["order"], state="open")


def work(run_id: str, lease: float) -> None:
    order = int(run_id.removeprefix("order-"))
    with log.run(run_id, title=f"Fulfil order {order}", labels={"order": str(order)}, lease=lease) as run:
        quote = run.brief.checkpoint or prepare(run, order)
        customer, items, dollars = quote["customer"], quote["items"], quote["total"] / 100
        confirmation = f"Order {order} is on its way"

        with run.group("checkout"):
            reservations = [reserve_stock.step(order, sku, quantity) for sku, quantity in items.items()]
            charge = charge_card.step(order, customer, dollars, after=reservations)
            courier = book_courier.step(order, len(items), after=charge)
        email = send_email.step(order, customer, confirmation, after=courier)
        run.plan([open_ticket.step(order), *reservations, charge, courier, email, close_ticket.step(order)])

        open_ticket(order)
        for sku, quantity in items.items():
            reserve_stock(order, sku, quantity)
        try:
            charge_card(order, customer, dollars)
        except Declined:
            back_out(run, quote, [charge, courier, email])
            return
        shipment = book_courier(order, len(items))
        send_email(order, customer, confirmation)
        close_ticket(order)
        run.result = shipment


def prepare(run: Run, order: int) -> Answer:
    """Look everything up and settle the price, which a resumed attempt must not do again."""
    quote = get_order(order)
    run.parallel(get_customer.step(quote["customer"]), map(get_stock.step, quote["items"]), group="lookups")
    if quote["coupon"]:
        run.plan([apply_coupon.step(order, quote["coupon"])])
        with suppress(Declined):
            quote["total"] = apply_coupon(order, quote["coupon"])["total"]
    get_rates(len(quote["items"]))
    run.checkpoint(quote)
    return quote


def back_out(run: Run, quote: Answer, dropped: list[Call]) -> None:
    order = quote["order"]
    for sku in quote["items"]:
        return_to_shelf(order, sku)
    for step in dropped:
        run.skip(step)
    send_email(order, quote["customer"], f"Your card was declined for order {order}")
    close_ticket(order)
    run.result = {"declined": True}


def jobs() -> Iterator[Job]:
    def place(customer: str, items: dict[str, int], coupon: str | None = None) -> str:
        return f"order-{ask('place_order', customer=customer, items=items, coupon=coupon)['order']}"

    yield Job(place("cus_81", {"SKU-77": 1, "SKU-12": 2}, "WINTER10"), killed_after="charge_card")
    yield Job(place("cus_17", {"SKU-05": 4}, "WELCOME15"))
    yield Job(place("cus_44", {"SKU-40": 1, "SKU-58": 1}))  # no courier goes there
    yield Job(place("cus_09", {"SKU-63": 2}))  # the card has expired
    for number in range(LATER_ORDERS):
        time.sleep(SECONDS_BETWEEN_ORDERS)
        yield Job(place("cus_17", {"SKU-05": 1 + number % 5}))
