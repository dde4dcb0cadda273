"""The first copy of a database's table, joined to a query, into Iceberg."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench import debezium, digest, tenon
from bench.data import Dataset
from bench.output import Folder
from bench.postgres_shop import FolderAndSlots, PostgresShop
from bench.race import Contender, Race, Setup
from bench.shop import Shop

ORDERS = 2_000_000
TARGET = "bronze.orders"
MYSQL_CONTENDERS = ("tenon", "mysql", debezium.NAME)
POSTGRES_CONTENDERS = ("tenon", "psql", debezium.NAME)


@contextmanager
def from_mysql(setup: Setup) -> Iterator[Race]:
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    expected = data.expected()
    with Shop(data) as shop:
        shop.warm()
        contenders = _contenders(setup, data, shop, _mysql(shop))
        description = _description("MySQL", data, shop.tuning)
        yield Race(description, data.orders, contenders, Folder(setup.output), expected)


@contextmanager
def from_postgres(setup: Setup) -> Iterator[Race]:
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    expected = data.expected()
    with PostgresShop() as shop:
        shop.load(data)
        contenders = _contenders(setup, data, shop, _psql(shop))
        description = _description("Postgres", data, shop.settings)
        output = FolderAndSlots(setup.output, shop)
        yield Race(description, data.orders, contenders, output, expected)


def _description(server: str, data: Dataset, options: tuple[str, ...]) -> str:
    return (
        f"{server} to Iceberg: {data}. The server (`{' '.join(options)}`, warm) is on loopback "
        "and shares the cores; its CPU and memory are not counted."
    )


def _contenders(
    setup: Setup, data: Dataset, shop: Shop | PostgresShop, client: Contender
) -> list[Contender]:
    read = partial(digest.of_iceberg, setup.output, TARGET)
    settings = "defaults; upserts into a new table of the embedded catalog, read by pyiceberg"
    contenders = [tenon.contender(setup, shop.spec(TARGET), settings, read), client]
    if setup.enters(debezium.NAME):
        contenders.append(debezium.contender(setup, shop, data.orders))
    return contenders


def _mysql(shop: Shop) -> Contender:
    [(version,)] = shop.execute("SELECT version()")
    flags = ["--quick", "--batch", "--raw"]
    statements = "SELECT id, name, tier FROM shop.customers; SELECT * FROM shop.orders"
    settings = f"`{' '.join(flags)}` drains both tables to /dev/null over one connection; no join"
    return Contender("mysql", version, settings, shop.client(statements, *flags), read_output=None)


def _psql(shop: PostgresShop) -> Contender:
    version = shop.execute("SHOW server_version").split()[0]
    command: list[str | Path] = [
        shop.bin / "psql",
        "--no-psqlrc",
        "--set=ON_ERROR_STOP=1",
        "--command=COPY customers (id, name, tier) TO STDOUT",
        "--command=COPY orders TO STDOUT",
        shop.uri("shop"),
    ]
    settings = (
        "`COPY TO STDOUT` drains both tables as text to /dev/null over one connection; no join"
    )
    return Contender("psql", version, settings, command, read_output=None)
