"""Draws the joins beyond equality: as of, first or last, ranges, networks and aggregates.

Every order ends in a primary key, so that the server has only one right answer.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .expressions import Expression
from .relations import Relation
from .tables import Tables

KEYS = (
    *[("link", "link"), ("link", "id"), ("link", "seat"), ("zone", "zone"), ("zone", "zone")] * 2,
    *(("tag", "tag"), ("tag", "code"), ("due", "due"), ("due", "day"), ("seat", "seat")),
)
"""The member's column, which is not unique, and the event's."""
COUNTS = ("link", "seat", "serial", "id", "low", "spot", "version")
LINES = (("date", "ts", "tstz"), ("int", "small", "dec"), ("dec", "float"), ("text",))
SIGNS = {"<=": ">=", "<": ">", ">=": "<=", ">": "<"}


@dataclass
class Selected:
    """A value of a subquery, for the select list."""

    sql: str
    may_be_compared: bool = False


class Searches:
    def __init__(
        self,
        tables: Tables,
        member: Callable[[], Relation],
        test: Callable[[Sequence[Relation]], str],
        value: Callable[[Sequence[Relation], str], Expression],
    ) -> None:
        self._dice = tables.dice
        self._dialect = tables.dialect
        self._is_postgres = tables.dialect == "postgres"
        self._member, self._test, self._value = member, test, value

    @property
    def has_lateral(self) -> bool:
        return self._dialect != "mariadb"

    def first(self, scope: Sequence[Relation]) -> tuple[str, Relation]:
        """A join, and the table as the query sees it."""
        dice, member = self._dice, self._member()
        alias = f"f{member.alias}"
        outer = member.renamed(alias)
        kind = dice.one("LEFT JOIN", "LEFT JOIN", "JOIN")
        after = self._test([outer]) if dice.chance(0.15) else "true"
        if self._is_postgres and dice.chance(0.2):
            own, theirs = dice.choice(KEYS)
            order = self._order(member, dice.choice(list(member.columns.values())).sql)
            group = member.column(own)
            body = f"SELECT DISTINCT ON ({group}) * FROM {member.sql} ORDER BY {group}, {order}"
            on = f"{outer.column(own)} = {dice.choice(scope).column(theirs)} AND {after}"
            return f"{kind} ({body}) {alias} ON {on}", outer
        if not self.has_lateral or dice.chance(0.15):
            # The classic spelling, which MariaDB has too.
            body = self._first_row(scope, member, member.column("id"))
            return f"{kind} {outer.sql} ON {outer.column('id')} = ({body})", outer
        return f"{kind} LATERAL ({self._first_row(scope, member, '*')}) {alias} ON {after}", outer

    def in_range(self, scope: Sequence[Relation], member: Relation) -> list[str]:
        """Conditions that at most one row meets."""
        dice, event = self._dice, self._dice.choice(scope)
        if dice.chance(0.3):
            form = "{}" if self._is_postgres else dice.one("INET6_ATON({})", "INET_ATON({})")
            columns = event.column("address"), member.column("first"), member.column("last")
            spot, low, high = map(form.format, columns)
        else:
            spot = dice.one("{}", "{}", "{} + 1", "{} - 2", "{} / 2", "{} * 1.5", "{} + 0.5")
            spot = spot.format(event.column(dice.one("spot", "spot", "id", "serial")))
            low, high = member.column("low"), member.column("high")
        conditions = dice.choice(
            (
                [f"{spot} BETWEEN {low} AND {high}"],
                [self._compared(low, dice.one("<", "<="), spot), self._compared(high, ">", spot)],
                [self._compared(low, "<", spot), self._compared(high, ">=", spot)],
            )
        )
        conditions += [self._key(scope, member)] * dice.chance(0.25)
        return conditions + [self._test([member, event])] * dice.chance(0.2)

    def exists(self, scope: Sequence[Relation]) -> str:
        member = self._member()
        conditions, _ = self._conditions(scope, member)
        negation = self._dice.maybe("NOT ", 0.4)
        return f"{negation}EXISTS (SELECT 1 FROM {member.sql} WHERE {conditions})"

    def scalar(self, scope: Sequence[Relation]) -> Selected:
        dice, member = self._dice, self._member()
        if dice.chance(0.45):
            value = self._value([member], "any").sql if dice.chance(0.8) else self._json(member)
            return Selected(f"({self._first_row(scope, member, value)})")
        conditions, _ = self._conditions(scope, member)
        value = self._aggregate(scope, member)
        body = f"SELECT {value.sql} FROM {member.sql} WHERE {conditions}"
        return Selected(f"({body})", value.may_be_compared)

    def grouped(self, scope: Sequence[Relation]) -> tuple[str, list[Selected]]:
        dice, member = self._dice, self._member()
        alias = f"g{member.alias}"
        is_lateral = self.has_lateral and dice.chance(0.4)
        values = [self._aggregate(scope if is_lateral else [], member) for _ in range(3)]
        listed = ", ".join(f"{value.sql} AS a{at}" for at, value in enumerate(values))
        results = [Selected(f"{alias}.a{at}", v.may_be_compared) for at, v in enumerate(values)]
        having = dice.maybe(f" HAVING count(*) {dice.one('> 1', '< 3', '= 0')}", 0.15)
        on = [f"{one.sql} > 1" for one in results if one.may_be_compared and dice.chance(0.1)]
        kind = dice.one("LEFT JOIN", "LEFT JOIN", "JOIN")
        if is_lateral:
            body = f"SELECT {listed} FROM {member.sql} WHERE {self._conditions(scope, member)[0]}"
            return (
                f"{kind} LATERAL ({body}{having}) {alias} ON {' AND '.join(on) or 'true'}",
                results,
            )
        keys = dict(dice.sample(KEYS, dice.choice((1, 1, 2))))
        groups = ", ".join(map(member.column, keys))
        on += [
            f"{alias}.{member.name(own)} = {dice.choice(scope).column(theirs)}"
            for own, theirs in keys.items()
        ]
        where = f" WHERE {self._test([member])}" if dice.chance(0.3) else ""
        body = f"SELECT {groups}, {listed} FROM {member.sql}{where} GROUP BY {groups}{having}"
        return f"{kind} ({body}) {alias} ON {' AND '.join(on)}", results

    def _compared(self, member: str, sign: str, event: str) -> str:
        return self._dice.one(f"{member} {sign} {event}", f"{event} {SIGNS[sign]} {member}")

    def _key(self, scope: Sequence[Relation], member: Relation) -> str:
        own, theirs = self._dice.choice(KEYS)
        return f"{member.column(own)} = {self._dice.choice(scope).column(theirs)}"

    def _line(self, event: Relation, member: Relation) -> tuple[str, str, str]:
        """A column of each that can be compared, and a distance between such values."""
        dice = self._dice
        kinds = dice.choice(LINES)
        own, theirs = (one.of_kinds(kinds) for one in (member, event))
        if dice.chance(0.25):
            days = [one.column(dice.one("due", "due", "day")) for one in (member, event)]
            return *days, f"INTERVAL '{dice.randint(1, 5)}' DAY"
        if dice.chance(0.35) or not own or not theirs:
            return member.column(dice.choice(COUNTS)), event.column(dice.choice(COUNTS)), "4"
        if kinds == ("text",):
            binary = (
                '{} COLLATE "C"'
                if self._is_postgres
                else "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin"
            )
            return binary.format(dice.choice(own)), binary.format(dice.choice(theirs)), ""
        distance = dice.one("INTERVAL '30' MONTH", "INTERVAL '900' DAY", "INTERVAL '9000' HOUR")
        return dice.choice(own), dice.choice(theirs), distance if "date" in kinds else "1.5"

    def _conditions(self, scope: Sequence[Relation], member: Relation) -> tuple[str, str]:
        """With what its rows are best ordered by."""
        dice, event = self._dice, self._dice.choice(scope)
        own, theirs, distance = self._line(event, member)
        conditions = []
        match dice.randrange(10):
            case 0 | 1:
                conditions.append(self._key(scope, member))
            case 2 | 3 if self._is_postgres:
                inner, outer = event.column("address"), member.column("network")
                forms = ("{0} <<= {1}", "{0} <<= {1}", "{1} >>= {0}", "{0} << {1}", "{1} <<= {0}")
                conditions.append(dice.choice(forms).format(inner, outer))
                own = f"masklen({outer})"
            case 4:
                own, high, spot = member.column("low"), member.column("spot"), event.column("spot")
                end = self._compared(high, dice.one(">", ">="), spot)
                conditions.append(self._compared(own, "<=", spot))
                conditions.append(dice.one(end, f"({end} OR {high} IS NULL)"))
            case 5 if distance:
                conditions.append(f"{own} BETWEEN {theirs} - {distance} AND {theirs}")
            case 6 if distance:
                conditions.append(f"{theirs} BETWEEN {own} AND {own} + {distance}")
            case _:
                conditions.append(self._compared(own, dice.choice(list(SIGNS)), theirs))
        conditions += [self._key(scope, member)] * dice.chance(0.5)
        if dice.chance(0.3):
            conditions.append(self._test(dice.choice(([member], [member, event]))))
        return " AND ".join(conditions), own

    def _order(self, member: Relation, first: str) -> str:
        dice = self._dice
        nulls = dice.maybe(dice.one(" NULLS FIRST", " NULLS LAST"), 0.3 * self._is_postgres)
        first += dice.maybe(" DESC", 0.6) + nulls
        return f"{first}, {member.column('id')}{dice.maybe(' DESC', 0.5)}"

    def _first_row(self, scope: Sequence[Relation], member: Relation, selection: str) -> str:
        conditions, first = self._conditions(scope, member)
        if self._dice.chance(0.2):
            first = member.column(self._dice.choice((*COUNTS, "due")))
        order = self._order(member, first)
        return f"SELECT {selection} FROM {member.sql} WHERE {conditions} ORDER BY {order} LIMIT 1"

    def _json(self, member: Relation) -> str:
        dice = self._dice
        values = [column.sql for column in dice.sample(list(member.columns.values()), 2)]
        named = f"'b', {values[0]}, 'a\"é', {values[1]}"
        if not self._is_postgres:
            return dice.one(f"JSON_OBJECT({named})", f"JSON_ARRAY({', '.join(values)})")
        forms = (f"json_build_object({named})", f"jsonb_build_object({named})")
        return dice.one(*forms, f"to_json({values[0]})", f"row_to_json(ROW({', '.join(values)}))")

    def _summed(self, scope: Sequence[Relation], member: Relation) -> str:
        """A sum of more than 38 digits is a bad record, so these stay clear of that."""
        dice = self._dice
        columns = member.of_kinds(("int", "small", "dec"))
        widest = [
            name for name, of in member.table.types.items() if re.search(r"\(3[678],", of.sql)
        ]
        column = dice.choice([one for one in columns if one.partition(".")[2] not in widest])
        factor = dice.choice([member, *scope]).column("seat")
        return dice.one(column, column, f"{member.column('spot')} * {factor} * 0.25")

    def _aggregate(self, scope: Sequence[Relation], member: Relation) -> Selected:
        dice = self._dice
        column = dice.choice(list(member.columns.values())).sql
        order = f" ORDER BY {self._order(member, member.column(dice.choice(COUNTS)))}"
        filtered = ""
        if self._is_postgres and dice.chance(0.25):
            filtered = f" FILTER (WHERE {self._test([member])})"
        counts = ("count(*)", f"count({column})", f"count(DISTINCT {column})")
        sums = [f"{name}({self._summed(scope, member)})" for name in ("sum", "sum", "avg")]
        if dice.chance(0.5):
            return Selected(dice.one(*counts, *sums) + filtered, may_be_compared=True)
        forms = [f"{name}({self._value([member], 'T').sql})" for name in ("min", "max")]
        forms += [f"max({member.column(dice.one('due', 'spot'))})"]
        item = dice.one(column, self._json(member))
        if self._is_postgres:
            forms += [f"json_agg({item}{order})", f"jsonb_agg({column}{order})"]
            forms += [f"array_agg({member.column('link')}{order})", f"sum({column}{order})"]
            forms += [f"array_agg(DISTINCT {member.column('link')})"]
            forms += [f"string_agg({member.column('tag')}, '; '{order})"]
        elif self._dialect == "mariadb":
            forms += [f"JSON_ARRAYAGG({item}{order})"]
        else:
            forms += [f"JSON_ARRAYAGG({item})"]
        return Selected(dice.choice(forms) + filtered)
