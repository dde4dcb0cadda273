"""Generators for MySQL's and MariaDB's text, labels, bytes, JSON, shapes and addresses."""

import ipaddress
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

from .dice import ALPHABETS, Dice
from .model import Generator, Type

AS_UTF8 = "HEX(CONVERT({0} USING utf8mb4))"
UNICODE = ("utf8mb4", "utf8mb3", "ucs2", "utf16", "utf16le", "utf32")
LABEL_LETTERS = {
    "": "",
    "latin1": "é€Ÿ",
    "cp1251": "Жя",
    "sjis": "表ソ",
    "utf8mb3": "é日",
    "utf8mb4": "é日ß",
    "utf16": "é日",
}
SHAPES = {
    "POINT": "POINT({})",
    "LINESTRING": "LINESTRING({}, {})",
    "POLYGON": "POLYGON(({0}, {1}, {2}, {0}))",
    "MULTIPOINT": "MULTIPOINT({}, {})",
    "MULTILINESTRING": "MULTILINESTRING(({}, {}))",
    "MULTIPOLYGON": "MULTIPOLYGON((({0}, {1}, {2}, {0})))",
    "GEOMETRYCOLLECTION": "GEOMETRYCOLLECTION(POINT({}), LINESTRING({}, {}))",
}
JSON_PATHS = ("$.a", "$.b[0]", "$.b[2]", "$.b[9]", '$."k y"', "$.new", "$.a[1]")
OPAQUE_JSON = (
    "JSON_OBJECT('price', 1.10, 'day', DATE '2031-03-04', 'time', TIME '-01:02:03.5')",
    "JSON_ARRAY(TIMESTAMP '2031-03-04 09:00:00.25', X'C0DE', b'101', -0.000, REPEAT(X'FE', 90))",
)


def _from_utf8(digits: str) -> str:
    return bytes.fromhex(digits).decode()


def _string(text: str) -> str:
    """Means the same under any `sql_mode`."""
    return f"_utf8mb4 X'{text.encode().hex()}'"


def _charset(dice: Dice, name: str) -> str:
    spellings = (f" CHARSET {name}", f" CHARACTER SET {name}", f" COLLATE {name}_bin")
    return dice.choice(spellings) if name else ""


def _text(dice: Dice, sql: str, length: int, charset: str) -> Type:
    """What the character set lacks, or the column has no room for, the server replaces or cuts."""
    longest = f"REPEAT({_string('é日a')}, {length // 3 + 1})"
    extremes = [longest, *(_string(letters) for letters in ALPHABETS)]
    if charset and charset not in UNICODE:
        # Raw bytes reach the characters that no alphabet has, and those with no Unicode form.
        # If the table is converted to UTF-8, ED could start a surrogate, which is not text.
        high = [byte for byte in range(0xA1, 0xFF) if byte != 0xED]
        runs = (range(128), range(128, 256), dice.choices(high, k=40), dice.choices(high, k=40))
        extremes += [f"X'{bytes(run).hex()}'" for run in runs]
    return Type(
        sql,
        "string",
        [_string(text) for text in ("", " ", "a ", "A", "\0")],
        lambda: _string(dice.text(length)),
        AS_UTF8,
        _from_utf8,
        extremes=extremes,
    )


def _length(dice: Dice, most: int) -> int:
    """The log's length prefix grows at 256 bytes."""
    return min(most, dice.choice((dice.randint(1, 40), 63, 64, 85, 86, 128, 255, 256, 300)))


def char(dice: Dice, name: str, charset: str, length: int, most: int) -> Type:
    def wider() -> Type:
        return char(dice, name, charset, dice.randint(length + 1, most), most)

    type_ = _text(dice, f"{name}({length}){_charset(dice, charset)}", length, charset)
    return replace(type_, wider=wider if length < most else None)


def text(dice: Dice, charset: str) -> Type:
    name = dice.one("TINYTEXT", "TEXT", "TEXT(300)", "MEDIUMTEXT", "LONG VARCHAR", "LONGTEXT")
    type_ = _text(dice, name + _charset(dice, charset), 40_000, charset)
    return replace(
        type_, wider=lambda: _text(dice, "LONGTEXT" + _charset(dice, charset), 99, charset)
    )


def national(dice: Dice) -> Type:
    name = dice.one("NCHAR", "NVARCHAR", "NATIONAL CHAR", "NATIONAL CHARACTER VARYING")
    return _text(dice, f"{name}(30)", 30, "utf8mb3")


def labelled(dice: Dice, name: str, rare_letters: str) -> Type:
    charset = dice.choice(list(LABEL_LETTERS))
    letters = "ab '\"\\`()%_;\n\t" + LABEL_LETTERS[charset] * 2
    letters += "," * (name == "ENUM") + rare_letters * (charset == "utf8mb4")
    sizes = (3, 9, 255, 256) if name == "ENUM" else (3, 8, 9, 17, 33, 63, 64)
    suffix = _charset(dice, charset)

    def of(labels: Sequence[str]) -> Type:
        count = len(labels)
        quoted = (label.replace("\\", "\\\\").replace("'", "''") for label in labels)
        top = count if name == "ENUM" else 2**count - 1
        more = range(count, count + 2 if name == "ENUM" else min(count + 2, 64))
        return Type(
            f"{name}('" + "','".join(quoted) + f"'){suffix}",
            "string",
            ("1", "2", "3", str(top)),
            lambda: str(dice.randint(1, top)),
            AS_UTF8,
            _from_utf8,
            extremes=("0",),
            wider=(lambda: of([*labels, *dice.labels(more, letters)])) if more else None,
        )

    # Labels that look like each other's numbers.
    return of(["2", "1", *dice.labels(range(2, dice.choice(sizes)), letters)])


def _binary(dice: Dice, sql: str, length: int) -> Type:
    return Type(
        sql,
        "binary",
        ("X''", "X'00'", "X'20'", "X'C0DE0000'", "X'FF'"),
        lambda: f"X'{dice.octets(length).hex()}'",
        "HEX({0})",
        bytes.fromhex,
        extremes=(f"REPEAT(X'FE00', {length // 2 + 1})",),
    )


def binary(dice: Dice, most: int, *spellings: str) -> Type:
    length = _length(dice, most)
    return _binary(dice, dice.choice(spellings).format(length), length)


def blob(dice: Dice) -> Type:
    names = ("TINYBLOB", "BLOB", "BLOB(300)", "MEDIUMBLOB", "LONG VARBINARY", "LONGBLOB")
    return _binary(dice, dice.choice(names), 70_000)


def json(dice: Dice, *extremes: str) -> Type:
    def edit(column: str) -> str:
        # A value that is no longer than the old one is logged as a difference.
        for _ in range(dice.randint(1, 3)):
            function = dice.one("JSON_SET", "JSON_SET", "JSON_REPLACE", "JSON_REMOVE")
            value = dice.one("7", "NULL", "1.50", "70000", "JSON_ARRAY(1)", _string(dice.text(9)))
            arguments = "" if function == "JSON_REMOVE" else f", {value}"
            column = f"{function}({column}, '{dice.choice(JSON_PATHS)}'{arguments})"
        return column

    edges = (
        "null",
        '""',
        "[65535, -32769, 2147483648, -9223372036854775808, 18446744073709551615]",
        "[0.1, 1.0, -0.0, -2.5e-7, 1e15, 1e16, 1e21, 1e-15, 1e-16, 123456789.125, 5e-324]",
        r'{"": {}, "bb": [], "a": "\u0000\b\f\u001f\u007f/"}',
    )
    return Type(
        "JSON",
        "string",
        [_string(edge) for edge in edges],
        lambda: _string(dice.document()),
        AS_UTF8,
        _from_utf8,
        extremes=("JSON_OBJECT('a', REPEAT('x', 70000), 'b', JSON_ARRAY(70000, 1, 2))", *extremes),
        edit=edit,
    )


def spatial(dice: Dice) -> Type:
    name = dice.one("GEOMETRY", *SHAPES)

    def draw() -> str:
        points = (f"{dice.uniform(-80, 80)} {dice.randint(-80, 80)}" for _ in range(3))
        shape = SHAPES.get(name) or dice.choice(list(SHAPES.values()))
        return f"ST_GeomFromText('{shape.format(*points)}', {dice.choice((0, 3857, 4326))})"

    return Type(name, "binary", [draw()], draw, "HEX({0})", bytes.fromhex)


def address(dice: Dice, sql: str, form: Callable[[bytes], object], size: int, *more: str) -> Type:
    def draw() -> str:
        # The log leaves out trailing zeros, and IPv6 text shortens runs of them.
        zeros = dice.choice((0, 0.6))
        pairs = (bytes(2) if dice.chance(zeros) else dice.randbytes(2) for _ in range(size // 2))
        return f"'{form(b''.join(pairs))}'"

    edges = [f"'{edge}'" for edge in (form(bytes(size)), form(b"\xff" * size), *more)]
    return Type(sql, "string", edges, draw, "CONCAT({0})", str)


def compressed(dice: Dice, binary: bool) -> Type:
    if binary:
        return _binary(dice, dice.one("BLOB", "VARBINARY(255)", "LONGBLOB") + " COMPRESSED", 9000)
    charset = dice.one("utf8mb4", "latin1")
    name = dice.one("TEXT", "VARCHAR(255)", "TINYTEXT")
    return _text(dice, f"{name} COMPRESSED CHARSET {charset}", 9000, charset)


def strings(charsets: Sequence[str], rare_letters: str) -> dict[str, Generator]:
    """The types that any text or bytes can be converted to. No character set means the table's."""
    legacy = [name for name in charsets if name not in UNICODE]

    def chars(names: Sequence[str], choices: Sequence[str], most: int) -> Generator:
        return lambda d: char(d, d.choice(names), d.choice(choices), _length(d, most), most)

    fixed, varying = ("CHAR", "CHARACTER"), ("VARCHAR", "CHARACTER VARYING")
    return {
        "char": chars(fixed, ("", *UNICODE), 255),
        "legacy char": chars(fixed, legacy, 255),
        "varchar": chars(varying, ("", *UNICODE), 320),
        "legacy varchar": chars(varying, legacy, 320),
        "text": lambda dice: text(dice, dice.one("", *UNICODE)),
        "legacy text": lambda dice: text(dice, dice.choice(legacy)),
        "national": national,
        "enum": lambda dice: labelled(dice, "ENUM", rare_letters),
        "set": lambda dice: labelled(dice, "SET", rare_letters),
        "binary": lambda dice: binary(dice, 255, "BINARY({})", "CHAR({}) BYTE"),
        "varbinary": lambda dice: binary(dice, 300, "VARBINARY({})", "VARCHAR({}) CHARSET binary"),
        "blob": blob,
    }


MYSQL_ONLY = {"json": lambda dice: json(dice, *OPAQUE_JSON), "spatial": spatial}
MARIADB_ADDRESSES = {
    "uuid": lambda dice: address(
        dice, "UUID", lambda raw: uuid.UUID(bytes=raw), 16, "123e4567-e89b-12d3-a456-426655440000"
    ),
    "inet4": lambda dice: address(dice, "INET4", ipaddress.IPv4Address, 4, "10.0.0.0"),
    "inet6": lambda dice: address(
        dice, "INET6", ipaddress.IPv6Address, 16, "::1", "::ffff:1.2.3.4", "::1.2.3.4", "1:0:2::"
    ),
}
MARIADB_ONLY = MARIADB_ADDRESSES | {
    "json": json,
    "spatial": spatial,
    "compressed text": lambda dice: compressed(dice, False),
    "compressed blob": lambda dice: compressed(dice, True),
}
