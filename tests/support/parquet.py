"""Writes Parquet files, and edits the numbers in their footers and page headers."""

import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet

Place = tuple[int, ...]
"""The field ids and list indexes of `parquet.thrift` that lead to a number."""

MAGIC = b"PAR1"
LENGTH = -1
"""Ends the place of a list's or a string's length."""
ROWS: Place = (3,)
GROUP: Place = (4, 0)
CHUNK: Place = (*GROUP, 1, 0, 3)
CHUNK_BYTES: Place = (*CHUNK, 7)

_BYTE, _DOUBLE, _BINARY, _LIST, _STRUCT = 3, 7, 8, 9, 12
_LONG_LIST = 15


def parquet(content: pa.Table, **options: object) -> bytes:
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(content, buffer, **options)
    return buffer.getvalue()


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


class Thrift:
    """The struct that starts at `start`, in the compact protocol."""

    def __init__(self, data: bytes, start: int) -> None:
        self._data = data
        self.end = start
        self.numbers = {place: rest for place, *rest in self._value(_STRUCT, ())}

    def get(self, place: Place) -> int:
        """Of a number that is not negative."""
        return self.numbers[place][0] >> (place[-1] != LENGTH)

    def set(self, place: Place, number: int) -> bytes:
        """The whole file."""
        _, start, end, lead = self.numbers[place]
        unsigned = number if place[-1] == LENGTH else number << 1 ^ number >> 63
        return self._data[:start] + lead + _varint(unsigned) + self._data[end:]

    def _byte(self) -> int:
        self.end += 1
        return self._data[self.end - 1]

    def _number(self) -> int:
        byte = self._byte()
        return byte if byte < 128 else byte & 127 | self._number() << 7

    def _value(self, kind: int, place: Place) -> Iterator[tuple[Place, int, int, int, bytes]]:
        start = self.end
        if kind == _STRUCT:
            field = 0
            while head := self._byte():
                field = field + (head >> 4) if head >> 4 else self._number() >> 1
                if head & 15 >= _BYTE:
                    yield from self._value(head & 15, (*place, field))
        elif kind == _LIST:
            count, element = divmod(self._byte(), 16)
            count = self._number() if count == _LONG_LIST else count
            yield (*place, LENGTH), count, start, self.end, bytes([_LONG_LIST << 4 | element])
            for index in range(count):
                yield from self._value(element, (*place, index))
        elif kind == _BINARY:
            length = self._number()
            yield (*place, LENGTH), length, start, self.end, b""
            self.end += length
        elif kind <= _BYTE or kind == _DOUBLE:
            self.end += 8 if kind == _DOUBLE else 1
        else:
            yield place, self._number(), start, self.end, b""


def footer_start(data: bytes) -> int:
    return len(data) - 8 - int.from_bytes(data[-8:-4], "little")


def in_footer(data: bytes, place: Place, number: int) -> bytes:
    start = footer_start(data)
    edited = Thrift(data, start).set(place, number)[:-8]
    return edited + (len(edited) - start).to_bytes(4, "little") + MAGIC


def in_first_page(data: bytes, place: Place, number: int) -> bytes:
    """Of a file with one column chunk, whose length is kept true."""
    edited = Thrift(data, len(MAGIC)).set(place, number)
    length = Thrift(data, footer_start(data)).get(CHUNK_BYTES)
    return in_footer(edited, CHUNK_BYTES, length + len(edited) - len(data))
