"""Steady changes to the orders of a MySQL server."""

import random
import threading
import time
from dataclasses import dataclass

from bench.shop import Shop
from bench.workloads.changes import CHANGES_A_TRANSACTION, DELETES, INSERTS, UPDATES


@dataclass(frozen=True)
class Transaction:
    committed: float
    """By `time.monotonic`."""
    changes: int
    last_id: int
    """The id of the order that it inserted last, which is higher than any before."""


def send(shop: Shop, rate: float, seconds: float, stop: threading.Event) -> list[Transaction]:
    """Updates random orders, deletes the oldest and inserts new ones, `rate` changes a second.

    The ids stay one unbroken range, so that every statement finds its rows.
    """
    chance = random.Random(1)
    ids = range(1, shop.data.orders + 1)
    sent: list[Transaction] = []
    start = time.monotonic()
    with shop.connect("shop") as connection, connection.cursor() as cursor:
        while time.monotonic() < start + seconds:
            cursor.execute("BEGIN")
            changes = cursor.execute(
                "UPDATE orders SET amount = amount + 1, status = 'refunded' WHERE id IN %s",
                [chance.sample(ids, UPDATES)],
            )
            changes += cursor.execute(
                "DELETE FROM orders WHERE id BETWEEN %s AND %s", [ids[0], ids[DELETES - 1]]
            )
            model = chance.choice(ids[DELETES:-INSERTS])
            changes += cursor.execute(
                "INSERT INTO orders SELECT id + %s, customer_id, product_id, amount, status, note, "
                "created_at FROM orders WHERE id >= %s AND id < %s ORDER BY id",
                [ids.stop - model, model, model + INSERTS],
            )
            # Before the commit, so that a wait for this thread's turn cannot shorten a delay.
            committed = time.monotonic()
            cursor.execute("COMMIT")
            ids = range(ids.start + DELETES, ids.stop + INSERTS)
            sent.append(Transaction(committed, changes, ids[-1]))
            due = start + len(sent) * CHANGES_A_TRANSACTION / rate
            if stop.wait(due - time.monotonic()):
                break
    return sent
