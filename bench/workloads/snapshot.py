"""The first copy of a MySQL table, joined to a query, into Iceberg."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench import digest, tenon
from bench.data import Dataset
from bench.output import Folder
from bench.race import Contender, Race, Setup
from bench.shop import OPTIONS, Shop

ORDERS = 2_000_000


@contextmanager
def prepare(setup: Setup) -> Iterator[Race]:
    data = Dataset.scaled(setup.cache, ORDERS, setup.scale)
    expected = data.expected()
    with Shop(data) as shop:
        shop.warm()
        [(version,)] = shop.execute("SELECT version()")
        spec = shop.spec("bronze.orders")
        read = partial(digest.of_iceberg, setup.output, "bronze.orders")
        settings = "defaults; upserts into a new table of the embedded catalog, read by pyiceberg"
        contenders = [tenon.contender(setup, spec, settings, read), _client(shop, version)]
        description = (
            f"MySQL to Iceberg: {data}. The server (`{' '.join(OPTIONS)}`, warm) is on loopback "
            "and shares the cores; its CPU and memory are not counted."
        )
        yield Race(description, data.orders, contenders, Folder(setup.output), expected)


def _client(shop: Shop, version: str) -> Contender:
    flags = ["--quick", "--batch", "--raw"]
    command: list[str | Path] = [
        shop.bin / "mysql",
        "--no-defaults",
        *flags,
        f"--host={shop.host}",
        f"--port={shop.port}",
        f"--user={shop.user}",
        f"--password={shop.password}",
        "--get-server-public-key",
        "--default-character-set=utf8mb4",
        "--execute=SELECT id, name, tier FROM shop.customers; SELECT * FROM shop.orders",
    ]
    settings = f"`{' '.join(flags)}` drains both tables to /dev/null over one connection; no join"
    return Contender("mysql", version, settings, command, read_output=None)
