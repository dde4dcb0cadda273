"""A backlog of logged changes, upserted into a table that has been copied."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bench import debezium, digest, tenon
from bench.data import Dataset
from bench.output import Restored
from bench.race import Contender, Race, Setup, copy_first
from bench.shop import Shop
from bench.workloads.snapshot import ORDERS

UPDATES, INSERTS, DELETES = 60, 30, 10
CHANGES_A_TRANSACTION = UPDATES + INSERTS + DELETES
STRIDE = 1_000_003
"""A prime, so that the changes visit the orders in a scattered order and none twice."""
CONTENDERS = ("tenon", "tenon-bare", "tenon-follow", "tenon-repair", "mysqlbinlog", debezium.NAME)


@contextmanager
def prepare(setup: Setup) -> Iterator[Race]:
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    transactions = data.orders // 2 // CHANGES_A_TRANSACTION
    changes = transactions * CHANGES_A_TRANSACTION
    with Shop(data) as shop:
        shop.allow_following()
        contenders = [
            _tenon(setup, shop, "tenon", "the customers are a query"),
            _tenon(setup, shop, "tenon-bare", "with `maintenance: false`", maintains=False),
            _tenon(setup, shop, "tenon-follow", "they are followed", follows=True),
            _tenon(setup, shop, "tenon-repair", "with repair too", follows=True, repairs=True),
        ]
        copiers = [each for each in contenders if setup.enters(each.name)]
        if setup.enters(debezium.NAME):
            copiers.append(debezium.contender(setup, shop, data.orders))
            contenders.append(debezium.contender(setup, shop, changes))
        output = Restored(setup.output, setup.folder / "copied")
        copy_first(copiers, output)
        old_logs = _logs(shop)
        _change(shop, data, transactions)
        shop.settle()
        shop.warm()
        contenders.append(_decoder(shop, [log for log in _logs(shop) if log not in old_logs]))
        description = (
            f"MySQL's log to Iceberg: {changes:,} changes in {transactions:,} transactions, to a "
            f"copy of {data}. Each transaction also adds a customer."
        )
        expected = data.expected(orders=_changed_orders(data, changes))
        yield Race(description, changes, contenders, output, expected)


def _tenon(
    setup: Setup,
    shop: Shop,
    name: str,
    settings: str,
    follows: bool = False,
    repairs: bool = False,
    maintains: bool = True,
) -> Contender:
    target = f"bronze.{name.replace('-', '_')}"
    spec = shop.spec(target, follows, repairs, maintains=maintains)
    read = partial(digest.of_iceberg, setup.output, target)
    return tenon.contender(setup, spec, settings, read, name)


def _change(shop: Shop, data: Dataset, transactions: int) -> None:
    shop.execute("FLUSH BINARY LOGS")
    with shop.connect("shop") as connection, connection.cursor() as cursor:
        for number in range(transactions):
            turns = range(number * CHANGES_A_TRANSACTION, (number + 1) * CHANGES_A_TRANSACTION)
            ids = [turn * STRIDE % data.orders + 1 for turn in turns]
            cursor.execute("BEGIN")
            cursor.execute(
                "UPDATE orders SET amount = amount + 1, status = 'refunded' WHERE id IN %s",
                [ids[:UPDATES]],
            )
            cursor.execute(
                "INSERT INTO orders SELECT id + %s, customer_id, product_id, amount, status, note, "
                "created_at FROM orders WHERE id IN %s",
                [data.orders, ids[UPDATES:-DELETES]],
            )
            cursor.execute("DELETE FROM orders WHERE id IN %s", [ids[-DELETES:]])
            cursor.execute("INSERT INTO customers VALUES (%s, 'New', 'bronze')", [-number])
            cursor.execute("COMMIT")


def _changed_orders(data: Dataset, changes: int) -> str:
    return f"""
        WITH turns AS (
            SELECT turn * {STRIDE} % {data.orders} + 1 AS id,
                turn % {CHANGES_A_TRANSACTION} AS place
            FROM range({changes}) AS turns(turn)
        ), marked AS (FROM {data.sql("orders")} LEFT JOIN turns USING (id))
        SELECT * EXCLUDE (place) REPLACE (
            if(place < {UPDATES}, amount + 1, amount)::DECIMAL(12, 2) AS amount,
            if(place < {UPDATES}, 'refunded', status) AS status
        ) FROM marked WHERE coalesce(place, 0) < {UPDATES + INSERTS}
        UNION ALL
        SELECT * EXCLUDE (place) REPLACE (id + {data.orders} AS id)
        FROM marked WHERE place >= {UPDATES} AND place < {UPDATES + INSERTS}
    """


def _logs(shop: Shop) -> list[str]:
    return [name for name, *_ in shop.execute("SHOW BINARY LOGS")]


def _decoder(shop: Shop, logs: list[str]) -> Contender:
    [(version, folder)] = shop.execute("SELECT version(), @@datadir")
    paths = [f"{folder}/{log}" for log in logs]
    settings = "`-v` decodes the same log from its file to /dev/null; no join"
    command = [str(shop.bin / "mysqlbinlog"), "--no-defaults", "-v", *paths]
    return Contender("mysqlbinlog", version, settings, command, read_output=None)
