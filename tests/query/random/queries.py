"""Draws whole queries: joins, subqueries, conditions and select lists."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .expressions import Expression, Writer
from .forms import TO_DECIMAL
from .relations import Relation
from .searches import Searches, Selected
from .tables import LINKS, Table, Tables

KEY = "k"
"""The name of the stream's primary key in a result, unless a star selects it."""

# The reference's unique columns, the earlier table's columns, and ways to equate them.
NUMBERS = (
    *["{r} = {l}", "{l} = {r}"] * 4,
    *("{r} = {l} + 1", "{r} + 1 = {l}", "{r} = {l} % 5", "{r} = COALESCE({l}, 0)"),
    *("{r} * 2 = {l}", "{r} = {l} / 2", "{r} = {l} * 1.0", "{r} = NULLIF({l}, 3)"),
)
TEXTS = (
    *["{r} = {l}", "{l} = {r}"] * 3,
    *("lower({r}) = lower({l})", "{r} = upper({l})", "trim({r}) = trim({l})"),
    *("{r} = {l} COLLATE {binary}", "md5({r}) = md5({l})", "{r} = COALESCE({l}, 'key1')"),
)
KEYS = (
    *[("id", ("link", "seat", "serial", "id"), NUMBERS)] * 3,
    ("serial", ("link", "serial", "id"), NUMBERS),
    *[("code", ("tag", "tag", "code"), TEXTS)] * 3,
    ("code", ("link",), ("{r} = concat('key', {l})",)),
    ("day", ("due", "day"), ("{r} = {l}", "{l} = {r}", "{r} = {l} + INTERVAL '1' DAY")),
)
KEPT = ("id", "code", "serial", "day", "zone", "seat", "link", "tag", "due", "version")
KEPT += ("low", "high", "spot", "first", "last", "network", "address")


@dataclass
class Query:
    stream: Table
    stream_key: str
    """As a condition would name it."""
    head: str
    conditions: list[str]
    key: str = KEY
    probes: list[str] = field(default_factory=list)
    """Each evaluates on all rows a part of the query that a plan may evaluate early, or never."""
    joined: dict[str, bool] = field(default_factory=dict)
    """For the named columns, whether a reference has a part in them."""
    constants: set[str] = field(default_factory=set)

    @property
    def sql(self) -> str:
        return self._where(self.conditions)

    def for_keys(self, keys: Sequence[int]) -> str:
        # With one key MySQL takes the row for a constant, and then finds 3 when it looks up 2.5.
        chosen = f"{self.stream_key} IN ({', '.join(map(str, [*keys, -1]))})"
        return self._where([chosen, *self.conditions])

    def _where(self, conditions: Sequence[str]) -> str:
        return self.head + "\nWHERE " * bool(conditions) + "\n  AND ".join(conditions)


def selecting(table: Table, expression: Expression) -> Query:
    return Query(table, table.id, f"SELECT {table.id} AS k, {expression.sql} AS v FROM samples", [])


class Draft:
    """One query, while it is drawn."""

    def __init__(self, tables: Tables) -> None:
        self._searches = Searches(tables, self._member, self._test, self._value)
        self._searching = tables.dice.choice((0, 0.3, 0.7))
        """The share of its joins and subqueries that go beyond equality."""
        self._results: list[Selected] = []
        self._tables = tables
        self._dice = tables.dice
        self._with: list[str] = []
        self._relations: list[Relation] = []
        self._risks: list[Expression] = []
        self._probes: list[str] = []
        self._has_constants = False
        self._merged = 0
        """How many columns `USING` has made one with another."""

    def query(self) -> Query:
        dice = self._dice
        stream = self._relation(dice.one(*["orders"] * 5, "customers"))
        scope, clauses, conditions = [stream], [f"FROM {stream.sql}"], []
        commas = dice.chance(0.12)
        for _ in range(dice.choice((0, 1, 1, 1, 2, 2, 3))):
            if not commas and dice.chance(self._searching):
                clauses.append(self._search(scope))
                continue
            other = self._relation(dice.choice(list(self._tables.by_name)))
            if commas:
                clauses.append(f", {other.sql}")
                conditions += self._matches(scope, other)
            else:
                clauses.append(self._join(scope, other))
            scope.append(other)
        for _ in range(dice.choice((0, 0, 1, 1, 2))):
            conditions.append(self._subquery(scope) if dice.chance(0.45) else self._test(scope))
        if dice.chance(self._searching):
            self._results.append(self._searches.scalar(scope))
        if dice.chance(self._searching / 3):
            conditions.append(self._searches.exists(scope))
        compared = (result for result in self._results if result.may_be_compared)
        conditions += [f"{result.sql} > 0" for result in compared if dice.chance(0.08)]
        dice.shuffle(conditions)

        query = Query(stream.table, stream.column("id"), "", conditions)
        selection = self._selection(scope, query)
        prefix = f"WITH {', '.join(self._with)}\n" * bool(self._with)
        query.head = "\n".join([f"{prefix}SELECT {', '.join(selection)}", *clauses])
        # Whether a subquery's constant belongs to a reference depends on the kind of its join.
        query.joined = {} if self._has_constants else query.joined
        query.probes = [prefix + probe for probe in self._all_probes()]
        return query

    def _writer(self, scope: Sequence[Relation]) -> Writer:
        columns = [column for relation in scope for column in relation.columns.values()]
        return Writer(self._tables.dialect, self._dice, columns)

    def _relation(self, name: str) -> Relation:
        dice, table = self._dice, self._tables.by_name[name]
        alias = f"{name[0]}{len(self._relations)}"
        kinds = {column: type_.kind for column, type_ in table.types.items()}
        sql = f"{name} {dice.maybe('AS ', 0.2)}{alias}"
        if dice.chance(0.2):
            body, kinds = self._derived(table)
            sql = f"({body}) {alias}"
            if dice.chance(0.5):
                self._with.append(f"w{alias} AS ({body})")
                sql = f"w{alias} {alias}"
        elif dice.chance(0.15) and all(other.alias != name for other in self._relations):
            alias = sql = name
        self._relations.append(Relation.of(table, alias, sql, kinds))
        return self._relations[-1]

    def _member(self) -> Relation:
        """The table of a subquery."""
        table = self._dice.choice(list(self._tables.by_name.values()))
        alias = f"m{len(self._relations)}"
        kinds = {column: type_.kind for column, type_ in table.types.items()}
        self._relations.append(Relation.of(table, alias, f"{table.name} {alias}", kinds))
        return self._relations[-1]

    def _value(self, scope: Sequence[Relation], kind: str) -> Expression:
        self._risks.append(self._writer(scope).draw(kind, self._dice.choice((0, 0, 1))))
        return self._risks[-1]

    def _search(self, scope: list[Relation]) -> str:
        dice = self._dice
        self._has_constants = True
        if dice.chance(0.35):
            clause, results = self._searches.grouped(scope)
            self._results += results
        elif dice.chance(0.6):
            clause, other = self._searches.first(scope)
            self._relations.append(other)
            scope.append(other)
        else:
            other = self._relation(dice.choice(list(self._tables.by_name)))
            on = " AND ".join(self._searches.in_range(scope, other))
            clause = f"{dice.one('JOIN', 'LEFT JOIN')} {other.sql} ON {on}"
            scope.append(other)
        return clause

    def _derived(self, table: Table) -> tuple[str, dict[str, str]]:
        dice, letter = self._dice, table.name[0]
        kinds = {name: type_.kind for name, type_ in table.types.items()}
        columns = [Expression(kind, name, column=("", name)) for name, kind in kinds.items()]
        writer = Writer(self._tables.dialect, dice, columns)
        selection = ["*"]
        if dice.chance(0.6):
            needed = {*(f"{letter}_{suffix}" for suffix in KEPT), *LINKS.get(table.name, ())}
            selection = [name for name in kinds if name in needed or dice.chance(0.3)]
            kinds = {name: kinds[name] for name in selection}
        computed = [writer.draw("any", dice.randint(0, 2)) for _ in range(dice.randint(0, 4))]
        for number, expression in enumerate(computed):
            selection.append(f"{expression.sql} AS {letter}_made{number}")
            kinds[f"{letter}_made{number}"] = expression.kind
            self._has_constants |= not expression.aliases
        tests = [self._lenient(writer)] if dice.chance(0.6) else []
        parts = (part for whole in computed + tests for part in whole.walk() if part.parts)
        self._probes += [f"SELECT {part.sql} FROM {table.name}" for part in parts]
        where = "".join(f" WHERE {test.sql}" for test in tests)
        return f"SELECT {', '.join(selection)} FROM {table.name}{where}", kinds

    def _lenient(self, writer: Writer) -> Expression:
        """A condition. Many random ones are seldom true, and would leave nothing to compare."""
        dice = self._dice
        test = writer.draw("bool", dice.randint(1, 2))
        if dice.chance(0.6):
            return test
        other = writer.draw("int", 0)
        return Expression("bool", f"({test.sql} OR {other.sql} % 2 = 0)", "", (test, other))

    def _test(self, scope: Sequence[Relation]) -> str:
        some = self._dice.sample(scope, self._dice.randint(1, min(2, len(scope))))
        self._risks.append(self._lenient(self._writer(some)))
        return self._risks[-1].sql

    def _links(self, scope: Sequence[Relation], other: Relation) -> list[Relation]:
        return [one for one in scope if other.table.id in LINKS.get(one.table.name, ())]

    def _equalities(self, scope: Sequence[Relation], other: Relation) -> list[str]:
        dice = self._dice
        if (linked := self._links(scope, other)) and dice.chance(0.5):
            link = dice.choice(linked).columns[other.table.id].sql
            return [dice.choice(NUMBERS).format(r=other.column("id"), l=link)]
        if dice.chance(0.12):
            zone = dice.one(dice.choice(scope).column("zone"), "'N'")
            seat = dice.choice(scope).column("seat")
            return [f"{other.column('zone')} = {zone}", f"{seat} = {other.column('seat')}"]
        unique, suffixes, forms = dice.choice(KEYS)
        binary = '"C"' if self._tables.dialect == "postgres" else "utf8mb4_bin"
        left = dice.choice(scope).column(dice.choice(suffixes))
        return [dice.choice(forms).format(r=other.column(unique), l=left, binary=binary)]

    def _matches(self, scope: Sequence[Relation], other: Relation) -> list[str]:
        dice = self._dice
        conditions = self._equalities(scope, other)
        for _ in range(dice.choice((0, 0, 0, 1, 1, 2))):
            earlier = dice.choice(scope)
            across = f"{other.column('version')} {dice.one('<', '>=')} {earlier.column('version')}"
            if dice.chance(0.25):
                conditions.append(across)
            else:
                conditions.append(self._test(dice.choice(([other], [earlier], [other, earlier]))))
        dice.shuffle(conditions)
        return conditions

    def _join(self, scope: Sequence[Relation], other: Relation) -> str:
        dice, shared = self._dice, other.table.id
        kind = dice.one("JOIN", "INNER JOIN", "LEFT JOIN", "LEFT JOIN", "LEFT OUTER JOIN")
        if sum(shared in one.columns for one in scope) == 1 and dice.chance(0.35):
            self._merged += 1
            return f"{kind} {other.sql} USING ({shared})"
        if sum(one.table is other.table for one in scope) == 1 and dice.chance(0.3):
            names = dice.one("{0}_code", "{0}_zone, {0}_seat", "{0}_serial").format(shared[0])
            return f"{kind} {other.sql} USING ({names})"
        return f"{kind} {other.sql} ON {' AND '.join(self._matches(scope, other))}"

    def _subquery(self, scope: Sequence[Relation]) -> str:
        """Its key need not be unique."""
        dice = self._dice
        other = self._relation(dice.choice(list(self._tables.by_name)))
        outer, negation = dice.choice(scope), dice.maybe("NOT ", 0.4)
        pairs = [("link", "link"), ("link", "id"), ("tag", "tag"), ("tag", "code"), ("due", "day")]
        left, right = dice.choice([*pairs, ("id", "link"), ("serial", "seat"), ("seat", "id")])
        tests = [self._test(dice.choice(([other], [other], [other, outer])))] * dice.chance(0.5)
        if dice.chance(0.4):
            where = "".join(f" WHERE {test}" for test in tests)
            body = f"SELECT {other.column(right)} FROM {other.sql}{where}"
            return f"{outer.column(left)} {negation}IN ({body})"
        equality = f"{other.column(right)} = {outer.column(left)}"
        tests = [equality, *tests] if dice.chance(0.5) else self._matches(scope, other)
        body = f"SELECT {dice.one('1', '*')} FROM {other.sql} WHERE {' AND '.join(tests)}"
        return f"{negation}EXISTS ({body})"

    def _selection(self, scope: Sequence[Relation], query: Query) -> list[str]:
        dice, stream = self._dice, scope[0]
        names = [name for relation in scope for name in relation.columns]
        if dice.chance(0.2) and not self._results and len(names) - len(set(names)) == self._merged:
            query.key = stream.table.id
            return ["*"]
        selection, taken = [f"{query.stream_key} AS {KEY}"], set()
        if dice.chance(0.15):
            starred = dice.choice(scope)
            selection.append(f"{starred.alias}.*")
            taken |= set(starred.columns)
            query.joined |= dict.fromkeys(taken, starred is not stream)
        for number in range(dice.randint(1, 6)):
            some = dice.sample(scope, dice.randint(1, min(2, len(scope))))
            expression = self._writer(some).draw("any", dice.choice((0, 0, 1, 1, 2, 3)))
            name, text = f"v{number}", f"{expression.sql} {dice.maybe('AS ', 0.9)}v{number}"
            if expression.column and expression.column[1] not in taken and dice.chance(0.6):
                name = expression.column[1]
                is_plain = sum(name in one.columns for one in self._relations) == 1
                text = name if is_plain and dice.chance(0.5) else expression.sql
            self._risks += [expression] if TO_DECIMAL in expression.form else expression.parts
            taken.add(name)
            selection.append(text)
            query.constants |= set() if expression.aliases else {name}
            query.joined[name] = bool(expression.aliases - {stream.alias})
        selection += [f"{result.sql} AS r{at}" for at, result in enumerate(self._results)]
        dice.shuffle(selection)
        return selection

    def _all_probes(self) -> list[str]:
        probes = list(self._probes)
        for part in (part for risk in self._risks for part in risk.walk() if part.parts):
            used = [relation.sql for relation in self._relations if relation.alias in part.aliases]
            probes.append(f"SELECT {part.sql} FROM {', '.join(used) or 'regions'}")
        return probes
