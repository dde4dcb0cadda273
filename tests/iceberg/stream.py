"""The table `parcel(id, zone, weight)`, followed in MySQL by a run that stays up."""

from support.database import Database
from support.lake import Lake
from support.process import Run, Tenon
from support.rows import Row
from support.specs import Spec

from .feed import parcels

COLUMNS = ("id", "zone", "weight")


class Stream:
    """Starts with 20 rows, and with no maintenance, so that only the test moves them."""

    run: Run

    def __init__(self, tenon: Tenon, db: Database, lake: Lake, version: int) -> None:
        db.create("parcel", "id BIGINT PRIMARY KEY, zone TEXT, weight INT", *parcels(range(20)))
        self.sink = lake.sink | {"formatVersion": version, "maintenance": False}
        self.table = db.table("parcel")
        self._tenon = tenon
        self._db = db
        self._lake = lake

    @property
    def spec(self) -> Spec:
        return self._db.pipeline(self.sink, self.table)

    @property
    def rows(self) -> list[Row]:
        return self._db.rows("SELECT * FROM parcel")

    def start(self, expected: list[Row] | None = None) -> None:
        self.run = self._tenon.follow(self.spec)
        self.settle(expected)

    def apply(self, *statements: str) -> None:
        self._db.run("BEGIN", *statements, "COMMIT")

    def change(self, *statements: str) -> None:
        self.apply(*statements)
        self.settle()

    def settle(self, expected: list[Row] | None = None) -> None:
        """Waits until the target holds `expected`, or else what the source does."""
        rows = self.rows if expected is None else expected
        self.run.wait_for(lambda: self._lake.rows("parcel", *COLUMNS), rows)

    def readers(self) -> list[Row]:
        """The server's threads that send the log. Reading the source again takes a new one."""
        threads = "SELECT id FROM information_schema.processlist"
        return self._db.rows(f"{threads} WHERE user = '{self._db.user}' AND command LIKE 'Binlog%'")
