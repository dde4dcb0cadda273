"""Generators for Postgres's text, bytes and printed types, and for types built from others."""

import ipaddress
import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from .dice import ALPHABETS, Dice
from .model import Generator, Type
from .postgres_types import AS_PRINTED, EXACT, FLOATS, NUMERICS, literal, scalar

TEXTS = ("", " ", "a ", "NULL", '{"a",\\}', "\\x41")
PRINTED = {
    "timetz": ("24:00:00+15:59", "00:00:00.000001-03:30:15", "09:00+00"),
    "money": ("-92233720368547758.08", "0", "1234.5"),
    "bit(5)": ("00000", "10011"),
    "varbit": ("", "1", "000000001"),
    "inet": ("10.0.0.1", "10.0.0.1/8", "::ffff:1.2.3.4"),
    "cidr": ("10.0.0.0/8", "::/0"),
    "macaddr": ("08-00-2B-01-02-03",),
    '"char"': ("a", "", "é"),
    "pg_lsn": ("0/0", "FFFFFFFF/1"),
    "tsvector": ("a:1A 'b c':2", ""),
    "jsonpath": ("$.a[*] ? (@ > 1)",),
}
RANGES = {
    "int4range": ("empty", "[1,5]", "(,)"),
    "numrange": ("(0.10,)",),
    "daterange": ("[2031-03-04,infinity]",),
    "tstzrange": ('["2031-03-04 09:00+05:30",)', '(,"0044-03-15 12:00+00 BC")'),
    "int8multirange": ("{}", "{[1,2),[5,9)}"),
}
SHAPES = {
    "point": ("(0.30000000000000004,-0)", "(NaN,Infinity)"),
    # An array of these has a semicolon between its elements.
    "box": ("(1,2),(3,4.5)", "(0,0),(0,0)"),
    "circle": ("<(1,2),1e-300>",),
    "polygon": ("((0,0),(1,1),(2,0))",),
}
EXTENSIONS = {
    "citext": ("Ünï", "", "a,b"),
    "hstore": ("", 'a=>NULL, "b c"=>"\\""'),
    "ltree": ("a.b",),
}


def _name(dice: Dice) -> str:
    return f'"Type {dice.getrandbits(40):x}"'


def _toasted(dice: Dice) -> list[str]:
    """One value that compresses, and one that must be stored out of line."""
    return ["é" * 9000, dice.randbytes(6000).hex()]


def text(dice: Dice, sql: str, length: int, render: str = AS_PRINTED) -> Type:
    extremes = [*ALPHABETS, *_toasted(dice)]
    return scalar(sql, "string", TEXTS, lambda: dice.text(length), str, render, extremes)


def varchar(dice: Dice, length: int) -> Type:
    def wider() -> Type:
        return varchar(dice, length + dice.randint(1, 900))

    return replace(text(dice, f"varchar({length})", length), wider=wider)


def char(dice: Dice) -> Type:
    length = dice.randint(1, 40)
    return text(dice, f"char({length})", length, f"rtrim({AS_PRINTED}, ' ')")


def bytea(dice: Dice) -> Type:
    return scalar(
        "bytea",
        "binary",
        ("", "\\x00", "\\x5c78", "\\x" + bytes(range(256)).hex()),
        lambda: "\\x" + dice.octets(40).hex(),
        bytes.fromhex,
        "encode({0}, 'hex')",
        _toasted(dice),
    )


def document(dice: Dice, sql: str) -> Type:
    def edit(column: str) -> str:
        return f"({column}::jsonb || jsonb_build_object('a', {literal(dice.text(9))}))::{sql}"

    edges = ("null", '""', ' {"b": 1.10, "a": 1e2,\n"b": "\\u00e9"} ', "[1e400, -0.0]")
    large = [json.dumps({"a": value}) for value in _toasted(dice)]
    return replace(scalar(sql, "string", edges, dice.document, extremes=large), edit=edit)


def xml(dice: Dice) -> Type:
    edges = ("", "text &amp; more", '<?xml version="1.0"?><a b="é"/>', "<!-- c --><a>\n</a>")
    return scalar("xml", "string", edges, lambda: f"<a>{dice.getrandbits(20)}</a>")


def enum(dice: Dice) -> Type:
    name, letters = _name(dice), "".join(ALPHABETS)

    def of(labels: Sequence[str], setup: str) -> Type:
        def wider() -> Type:
            [label] = dice.labels(range(len(labels), len(labels) + 1), letters)
            return of([label, *labels], f"ALTER TYPE {name} ADD VALUE {literal(label)}")

        type_ = scalar(name, "string", labels[:4], lambda: dice.choice(labels))
        return replace(type_, setup=[setup], wider=wider)

    labels = ["", "NULL", *dice.labels(range(2, 6), letters)]
    return of(labels, f"CREATE TYPE {name} AS ENUM ({', '.join(map(literal, labels))})")


def printed(dice: Dice, samples: dict[str, Sequence[str]]) -> Type:
    sql = dice.choice(list(samples))
    return scalar(sql, "string", samples[sql], lambda: dice.choice(samples[sql]))


def inet(dice: Dice) -> Type:
    def draw() -> object:
        return ipaddress.ip_address(dice.randbytes(dice.choice((4, 16))))

    return scalar("inet", "string", PRINTED["inet"], draw)


def extension(dice: Dice) -> Type:
    type_ = printed(dice, EXTENSIONS)
    return replace(type_, setup=[f"CREATE EXTENSION IF NOT EXISTS {type_.sql}"])


def composite(dice: Dice) -> Type:
    name = _name(dice)
    parts = [SCALARS[part](dice) for part in ("text", "timestamptz", "double precision", "bytea")]
    fields = ", ".join(f"f{number} {part.sql}" for number, part in enumerate(parts))

    def draw() -> str:
        return f"ROW({', '.join(part.draw() for part in parts)})::{name}"

    edges = [f"ROW(NULL, NULL, NULL, NULL)::{name}", f"ROW('', NULL, 'NaN', '')::{name}"]
    setup = [f"CREATE TYPE {name} AS ({fields})"]
    return Type(name, "string", edges, draw, AS_PRINTED, str, setup=setup)


def domain(dice: Dice, base: Type) -> Type:
    name = _name(dice)
    setup = [*base.setup, f"CREATE DOMAIN {name} AS {base.sql}"]
    return replace(base, sql=name, setup=setup, wider=None, edit=None)


def array(dice: Dice, element: Type) -> Type:
    sql = element.sql + dice.one("[]", "[]", "[3]")

    def of(*values: str) -> str:
        return f"ARRAY[{', '.join(f'({value})::{element.sql}' for value in values)}]::{sql}"

    def draw() -> str:
        return of(*(dice.maybe("NULL", 0.15) or element.draw() for _ in range(dice.randrange(5))))

    def parse(text: str) -> object:
        return [None if item is None else element.parse(item) for item in json.loads(text)]

    item = f"CASE num_nulls({{0}}[i]) WHEN 0 THEN {element.render.format('({0}[i])')} END"
    items = f"ARRAY(SELECT {item} FROM generate_subscripts({{0}}, 1) i ORDER BY i)"
    holdable = "cardinality({0}) = 0 OR array_ndims({0}) = 1"
    one = f"({element.draw()})::{element.sql}"
    return Type(
        sql,
        f"list<{element.tenon}>",
        [of(), of("NULL"), of(*element.edges), of(*element.extremes)],
        draw,
        f"CASE WHEN {holdable} THEN to_json({items})::text END",
        parse,
        [f"array_fill({one}, ARRAY[2], ARRAY[{first}])" for first in (0, -7)],
        element.setup,
        unfit=[f"array_fill({one}, ARRAY[2, 2])", *(of(value) for value in element.unfit)],
    )


def _as_printed(type_: Type, sql: str) -> Type:
    return replace(type_.as_text(AS_PRINTED), sql=sql)


def matrix(dice: Dice) -> Type:
    row = array(dice, _any(dice, SCALARS))
    return _as_printed(row, f"{row.sql}[]")


def array_of_arrays(dice: Dice) -> Type:
    outer = array(dice, domain(dice, array(dice, _any(dice, EXACT))))
    return _as_printed(outer, outer.sql)


def _any(dice: Dice, generators: dict[str, Generator]) -> Type:
    return dice.choice(list(generators.values()))(dice)


def _arrays(generators: dict[str, Generator]) -> Callable[[Dice], Type]:
    return lambda dice: array(dice, _any(dice, generators))


STRINGS = {
    "text": lambda dice: text(dice, dice.one("text", "varchar"), 40),
    "varchar": lambda dice: varchar(dice, dice.randint(1, 300)),
    "char": char,
    "name": lambda dice: text(dice, "name", 15),
    "bytea": bytea,
    "enum": enum,
    "inet": inet,
}
DOCUMENTS = {
    "json": lambda dice: document(dice, "json"),
    "jsonb": lambda dice: document(dice, "jsonb"),
    "xml": xml,
}
OTHERS = {
    "printed": lambda dice: printed(dice, PRINTED),
    "range": lambda dice: printed(dice, RANGES),
    "geometric": lambda dice: printed(dice, SHAPES),
    "extension": extension,
    "composite": composite,
}
KEYS = EXACT | NUMERICS | STRINGS
SCALARS = KEYS | FLOATS | DOCUMENTS
DOMAINS = {
    "domain": lambda dice: domain(dice, _any(dice, SCALARS | OTHERS)),
    "domain of a domain": lambda dice: domain(dice, domain(dice, _any(dice, NUMERICS))),
}
ARRAYS = {
    "array of simple values": _arrays(EXACT),
    "array of numbers": _arrays(FLOATS | NUMERICS),
    "array of strings": _arrays(STRINGS | DOCUMENTS),
    "array of printed values": _arrays(OTHERS),
    "array of a domain": _arrays(DOMAINS),
    "domain of an array": lambda dice: domain(dice, array(dice, _any(dice, SCALARS))),
    "matrix": matrix,
    "array of arrays": array_of_arrays,
}
ALL = SCALARS | OTHERS | DOMAINS | ARRAYS
