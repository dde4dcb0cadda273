"""Seeded transactions that move money between accounts, and what each of them did."""

import random
from collections.abc import Iterable

from support.database import Database
from support.postgres import PgDatabase
from support.rows import Row

ACCOUNTS = 400
ZONES = {depot: f"zone {depot % 3}" for depot in range(1, 9)}
COLUMNS = ("id", "depot_id", "balance", "txn", "memo")
ID, DEPOT, BALANCE, TXN, MEMO = range(5)
CLOCK = 0
"""The account that every transaction stamps, so its `txn` says how far a target has come."""

Change = tuple[str, Row]


class Bank:
    """Owns `account` and `depot`. Balances sum to zero between transactions, and only there.

    `history[n]` holds the changes of transaction `n`, and `history[0]` the first rows.
    """

    def __init__(self, db: Database | PgDatabase, chance: random.Random) -> None:
        self._db = db
        self._chance = chance
        self._changes: list[Change] = []
        self.history: list[list[Change]] = []
        self._rows = {n: self._new_row(n, 0) for n in range(0, 2 * ACCOUNTS, 2)}
        self.history.append([("insert", row) for row in self._rows.values()])
        columns = "id BIGINT PRIMARY KEY, depot_id INT, balance BIGINT, txn INT, memo VARCHAR(80)"
        db.create("account", columns, *self._rows.values())
        db.create_depots(*ZONES.items())

    def transact(self) -> None:
        """Runs one transaction of several statements, and now and then rolls it back."""
        before, self._changes = dict(self._rows), []
        moves = [self._transfer, self._open, self._close, self._renumber, self._stamp_many]
        steps = self._chance.choices(moves, [20, 5, 5, 3, 0.2], k=self._chance.randint(1, 3))
        steps.insert(self._chance.randint(0, len(steps)), lambda: self._pay(CLOCK, 0))
        self._db.run("BEGIN")
        for step in steps:
            step()
        if self._chance.random() < 0.1:
            self._db.run("ROLLBACK")
            self._rows = before
        else:
            # In this order, no target can be ahead of the history.
            self.history.append(self._changes)
            self._db.run("COMMIT")

    def joined(self) -> list[Row]:
        """What the server itself makes of the join."""
        return self._db.rows(
            "SELECT a.*, d.zone FROM account a LEFT JOIN depot d ON d.id = a.depot_id"
        )

    def state(self, txn: int) -> list[Row]:
        """The joined rows after that transaction."""
        latest = {row[ID]: (op, row) for op, row in self._between(0, txn)}
        return [(*row, ZONES.get(row[DEPOT])) for op, row in latest.values() if op != "delete"]

    def appended(self, copied: int, txn: int) -> list[Row]:
        """The joined rows, with `_op`, of a copy after `copied` and the changes up to `txn`."""
        return [(*row, "insert") for row in self.state(copied)] + [
            (*row, None if op == "delete" else ZONES.get(row[DEPOT]), op)
            for op, row in self._between(copied + 1, txn)
        ]

    def _between(self, first: int, last: int) -> Iterable[Change]:
        return (change for changes in self.history[first : last + 1] for change in changes)

    def _new_row(self, number: int, balance: int) -> Row:
        depot = self._chance.choice([None, 99, *ZONES])
        return (number, depot, balance, len(self.history), self._chance.randbytes(20).hex())

    def _taken(self) -> int:
        return self._chance.choice([number for number in self._rows if number != CLOCK])

    def _free(self) -> int:
        while (number := self._chance.randrange(10 * ACCOUNTS)) in self._rows:
            pass
        return number

    def _update(self, number: int, row: Row) -> None:
        assignments = ", ".join(f"{column} = %s" for column in COLUMNS)
        self._db.query(f"UPDATE account SET {assignments} WHERE id = %s", [*row, number])
        old = self._rows.pop(number)
        self._rows[row[ID]] = row
        moved = row[ID] != number
        self._changes += [("delete", old), ("insert", row)] if moved else [("update", row)]

    def _pay(self, number: int, amount: int) -> None:
        self._update(number, self._new_row(number, self._rows[number][BALANCE] + amount))

    def _transfer(self) -> None:
        amount = self._chance.randint(1, 1000)
        self._pay(self._taken(), -amount)
        self._pay(self._taken(), amount)

    def _open(self) -> None:
        if len(self._rows) < 2 * ACCOUNTS:
            row = self._new_row(self._free(), self._chance.randint(1, 1000))
            self._pay(self._taken(), -row[BALANCE])
            self._db.insert("account", row)
            self._rows[row[ID]] = row
            self._changes.append(("insert", row))

    def _close(self) -> None:
        if len(self._rows) > ACCOUNTS // 2:
            row = self._rows.pop(self._taken())
            self._db.query("DELETE FROM account WHERE id = %s", [row[ID]])
            self._changes.append(("delete", row))
            self._pay(self._taken(), row[BALANCE])

    def _renumber(self) -> None:
        number = self._taken()
        self._update(number, self._new_row(self._free(), self._rows[number][BALANCE]))

    def _stamp_many(self) -> None:
        """One statement on many rows, which leaves whole data files without a live row."""
        txn, memo = len(self.history), self._chance.randbytes(20).hex()
        least = self._taken()
        self._db.query("UPDATE account SET txn = %s, memo = %s WHERE id >= %s", [txn, memo, least])
        for number, row in self._rows.items():
            if number >= least:
                self._rows[number] = (*row[:TXN], txn, memo)
                self._changes.append(("update", self._rows[number]))
