"""Random keys join as they do in the database itself, under each common collation and type.

`TENON_SEED` picks the keys. The tables have a column for each comparison, and the pipeline a step.
Depots share keys, so a step takes the first, which tests equality among the depots as well.
"""

import os
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from support.database import MARIADB, MYSQL, Database
from support.process import Tenon
from support.rows import Row
from support.specs import Spec

from .spellings import Words, number
from .stores import FOLLOW, POSTGRES, QUERY, SQLITE, Site, both_ways

SEED = int(os.environ.get("TENON_SEED") or 1)
WORDS, DEPOTS, PARCELS = 110, 300, 600


@dataclass(frozen=True)
class Comparison:
    event: str
    reference: str
    is_text: bool = True
    is_loose: bool = True
    """Whether it has equal keys that read differently."""


def text(kind: str, is_loose: bool = True) -> Comparison:
    return Comparison(kind, kind, is_loose=is_loose)


def collated(names: str, is_loose: bool = True) -> list[Comparison]:
    return [text(f"VARCHAR(40) COLLATE {name}", is_loose) for name in names.split()]


def numbers(*pairs: tuple[str, str]) -> list[Comparison]:
    """Each pair of types, both ways round."""
    ordered_pairs = dict.fromkeys(pair[::way] for pair in pairs for way in (1, -1))
    return [Comparison(*pair, is_text=False) for pair in ordered_pairs]


DECIMALS = numbers(("INT", "DECIMAL(10,2)"), ("DECIMAL(8,1)", "DECIMAL(30,3)"))
IN_BOTH = [*collated("utf8mb4_bin utf8mb3_unicode_ci latin1_swedish_ci"), *DECIMALS]
IN_MYSQL = [
    *IN_BOTH,
    *collated("utf8mb4_0900_ai_ci"),
    *collated("utf8mb4_0900_bin", is_loose=False),
    Comparison("VARCHAR(40)", "CHAR(40)"),
]
IN_MARIADB = [
    *IN_BOTH,
    *collated("utf8mb4_general_ci utf8mb4_uca1400_ai_ci"),
    *collated("utf8mb4_nopad_bin", is_loose=False),
    Comparison("VARCHAR(40)", "CHAR(40)"),
]
MORE_IN_BOTH = collated(
    "utf8mb4_unicode_ci utf8mb4_unicode_520_ci utf8mb4_danish_ci utf8mb4_czech_ci "
    "utf8mb4_spanish2_ci utf8mb4_german2_ci utf8mb4_turkish_ci utf8mb3_general_ci "
    "latin1_german2_ci latin1_general_cs latin1_bin"
)
MORE_IN_MYSQL = MORE_IN_BOTH + collated(
    "utf8mb4_general_ci utf8mb4_0900_as_ci utf8mb4_0900_as_cs utf8mb4_da_0900_ai_ci "
    "utf8mb4_cs_0900_as_cs utf8mb4_de_pb_0900_ai_ci"
)
MORE_IN_MARIADB = MORE_IN_BOTH + collated(
    "utf8mb4_uca1400_as_ci utf8mb4_uca1400_as_cs utf8mb4_uca1400_ai_cs utf8mb4_uca1400_nopad_ai_ci "
    "utf8mb4_uca1400_danish_ai_ci utf8mb4_general_nopad_ci utf8mb4_unicode_nopad_ci"
)
IN_POSTGRES = [
    text("text", is_loose=False),
    text('varchar(40) COLLATE "und-x-icu"', is_loose=False),
    text("citext"),
    text("code"),
    Comparison("char(40)", "char(45)"),
    *DECIMALS,
    *numbers(("numeric", "numeric"), ("numeric", "bigint"), ("numeric", "numeric(9,2)")),
]
IN_SQLITE = [
    text("TEXT", is_loose=False),
    text("TEXT COLLATE NOCASE"),
    text("TEXT COLLATE RTRIM"),
    *(
        Comparison(event, reference, is_text=False, is_loose=False)
        for event in ("INT", "DECIMAL(10,2)")
        for reference in ("INT", "NUMERIC", "DECIMAL(12,3)")
    ),
]


class Trial:
    def __init__(self, site: Site, comparisons: list[Comparison]) -> None:
        self._site, self._store = site, site.store
        self._comparisons = {f"k{n}": one for n, one in enumerate(comparisons)}
        self._dice = random.Random(SEED)
        self._words = Words(self._dice, WORDS)
        self._sizes: Counter[str] = Counter()
        self._expected: dict[str, dict[int, Row]] = {name: {} for name in self._comparisons}
        """For each column and parcel, its key, and the number and the key of its depot."""
        for table in ("depot", "parcel"):
            columns = (f"{n} {self._type(table, one)}" for n, one in self._comparisons.items())
            self._store.create(table, f"n INT PRIMARY KEY, {', '.join(columns)}")

    def write(self) -> None:
        """Replaces some depots, and adds parcels with what the database joins them to."""
        self._store.run("BEGIN", "DELETE FROM depot WHERE n % 2 = 0")
        known = self._sizes["parcel"]
        self._add("depot", DEPOTS)
        self._add("parcel", PARCELS)
        self._store.run("COMMIT")
        for name, expected in self._expected.items():
            # The CASE rules out MySQL's hash join. Under `utf8mb4_unicode_ci` and its kin, that
            # misses some keys that end in a no-break space, which `=` and an index both match.
            joined = self._store.query(
                f"""SELECT p.n, p.{name}, d.n, d.{name} FROM parcel p
                LEFT JOIN depot d ON CASE WHEN d.{name} = p.{name} THEN 1 ELSE 0 END = 1
                WHERE p.n >= {known} ORDER BY d.n DESC"""
            )
            expected.update((row[0], row[1:]) for row in joined)

    def spec(self) -> Spec:
        # Asking the database about a miss could make up for a wrong one.
        alone = {"onMiss": {"lookup": False}} if self._site.way == QUERY else {}
        steps = (
            self._site.step(table=name, on={name: name}, select=["n"], duplicates="first", **alone)
            for name in self._comparisons
        )
        return self._site.pipeline(*steps)

    def check(self) -> None:
        records = self._site.lake.records("parcel")
        assert sorted(record["n"] for record in records) == list(range(self._sizes["parcel"]))
        wrong = []
        for name, comparison in self._comparisons.items():
            expected = self._expected[name]
            self._assert_telling(comparison, list(expected.values()))
            depots = dict(self._store.query(f"SELECT n, {name} FROM depot"))
            differences = [
                f"  {key!a} found {found} {depots.get(found)!a}, not {depot} {depots_key!a}"
                for record in records
                for key, depot, depots_key in [expected[record["n"]]]
                if (found := record[f"{name}.n"]) != depot
            ]
            if differences:
                pair = f"{comparison.event} in {comparison.reference}"
                wrong += [f"{len(differences)} of {pair}:", *differences[:5]]
        if wrong:
            pytest.fail("\n".join([f"seed {SEED}", *wrong]), pytrace=False)

    @staticmethod
    def _assert_telling(comparison: Comparison, joined: list[Row]) -> None:
        hits = [str(key) != str(found) for key, depot, found in joined if depot is not None]
        assert 10 <= len(hits) <= len(joined) - 10, f"{comparison} needs hits and misses"
        assert sum(hits) >= 5 or not comparison.is_loose, f"{comparison} needs loose hits"

    @staticmethod
    def _type(table: str, comparison: Comparison) -> str:
        return comparison.reference if table == "depot" else comparison.event

    def _add(self, table: str, count: int) -> None:
        rows = []
        for n in range(self._sizes[table], self._sizes[table] + count):
            word = self._words.draw()
            keys = (
                word if one.is_text else number(self._dice, self._type(table, one))
                for one in self._comparisons.values()
            )
            rows.append((n, *keys))
        self._sizes[table] += count
        self._store.insert(table, *rows)


def play(tenon: Tenon, site: Site, comparisons: list[Comparison]) -> None:
    """A followed table's second run takes its keys from the mirror and from the log."""
    trial = Trial(site, comparisons)
    for _ in range(2 if site.way == FOLLOW else 1):
        trial.write()
        tenon.once(trial.spec())
    trial.check()


@both_ways(MYSQL, MARIADB)
def test_random_keys_join_as_in_mysql(tenon: Tenon, site: Site) -> None:
    assert isinstance(site.store, Database)
    site.store.run("SET sql_mode = ''")  # A character that a set lacks becomes a question mark.
    usual, more = (
        (IN_MARIADB, MORE_IN_MARIADB) if site.store.is_mariadb else (IN_MYSQL, MORE_IN_MYSQL)
    )
    # Each start learns each collation, in the same way for a followed table as for a query.
    play(tenon, site, usual + more if site.way == QUERY else usual)


@both_ways(POSTGRES)
def test_random_keys_join_as_in_postgres(tenon: Tenon, site: Site) -> None:
    site.store.run("CREATE DOMAIN code AS citext")
    play(tenon, site, IN_POSTGRES)


@both_ways(POSTGRES)
@pytest.mark.parametrize(
    "database_options",
    [
        "TEMPLATE template0 LOCALE 'C.utf8'",
        "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'",
    ],
    ids=["libc", "icu"],
)
def test_citext_folds_case_as_the_databases_locale_does(tenon: Tenon, site: Site) -> None:
    play(tenon, site, [text("citext")])


@both_ways(SQLITE)
def test_random_keys_join_as_in_sqlite(tenon: Tenon, site: Site) -> None:
    play(tenon, site, IN_SQLITE)
