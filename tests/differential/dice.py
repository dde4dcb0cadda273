"""Seeded random values that lean toward the awkward ones, in no server's dialect."""

import calendar
import json
import math
import random
import struct
from collections.abc import Sequence

# Punctuation that some syntax gives a meaning, and a script for each family of character sets.
ALPHABETS = (
    "abcXYZ019 ",
    " '\"\\`,;{}()[]%_?/~\t\n\r\x01\x1a\x7f",
    "éÜßñÿŸ€‚œ\xa0\xad\x81¥‾łőşğāųþ",  # noqa: RUF001
    "ЖяёїґΩλάשלוםسلامไทยաբაბ",
    "日本語表能ソｱ①髙〜−한글繁體简",  # noqa: RUF001
    "😀𝄞𠮷\U0010ffff\ufffd\ufeff\uffff\u2028\u0301",
)
WORDS = ("NULL", "null", "\\N", "true", "0", "{}", '""', " a ", "a  ")


class Dice(random.Random):
    def chance(self, share: float) -> bool:
        return self.random() < share

    def maybe(self, words: str, share: float = 0.5) -> str:
        return words if self.chance(share) else ""

    def one(self, *choices: str) -> str:
        return self.choice(choices)

    def integer(self, low: int, high: int) -> int:
        """Each width in bits is as likely as another."""
        bound = 1 << self.randint(0, max(-low, high).bit_length())
        return self.randint(max(low, -bound), min(high, bound))

    def decimal(self, precision: int, scale: int, signed: bool = True) -> str:
        # Runs of zeros and nines find mistakes between groups of digits.
        pool = self.one("0123456789", "0123456789", "0009", "01")
        digits = "".join(self.choices(pool, k=self.randint(1, precision))).rjust(scale + 1, "0")
        cut = len(digits) - scale
        return self.maybe("-" * signed) + f"{digits[:cut]}.{digits[cut:]}".rstrip(".")

    def real(self, size: int) -> float:
        """A finite float of four or eight bytes."""
        if self.chance(0.4):
            return round(self.uniform(-1000, 1000), self.randint(0, 9))
        [value] = struct.unpack("f" if size == 4 else "d", self.randbytes(size))
        return value if math.isfinite(value) else 0.0

    def text(self, limit: int, alphabets: Sequence[str] = ALPHABETS) -> str:
        if self.chance(0.1):
            return self.choice(WORDS)[:limit]
        letters = "".join(self.sample(alphabets, min(2, len(alphabets))))
        return "".join(self.choices(letters, k=self.randint(0, min(limit, 40))))

    def octets(self, limit: int) -> bytes:
        ending = self.choice((b"", b"", b"\0", b" ", b"\\"))
        return (self.randbytes(self.randint(0, min(limit, 40))) + ending)[:limit]

    def day(self, first_year: int, last_year: int) -> str:
        year, month = self.randint(first_year, last_year), self.randint(1, 12)
        _, days = calendar.monthrange(2000 + year % 400, month)
        return f"{year:04}-{month:02}-{self.randint(1, days):02}"

    def clock(self, digits: int, last_hour: int = 23) -> str:
        whole = f"{self.randint(0, last_hour):02}:{self.randrange(60):02}:{self.randrange(60):02}"
        return f"{whole}.{self.integer(0, 10**digits - 1):0{digits}}" if digits else whole

    def document(self) -> str:
        """JSON, mostly with the members that in-place edits aim at."""
        value = self._json(3)
        if self.chance(0.8):
            value = {"a": value, "b": [self._json(1) for _ in range(4)], "k y": "padding " * 20}
        return json.dumps(value, ensure_ascii=self.chance(0.3), indent=self.choice((None, 1)))

    def _json(self, depth: int) -> object:
        match self.randrange(6 if depth else 4):
            case 0:
                return self.choice((None, True, False))
            case 1:
                return self.integer(-(2**63), 2**64 - 1)
            case 2:
                return self.real(8)
            case 3:
                return self.text(12)
            case 4:
                return [self._json(depth - 1) for _ in range(self.randrange(4))]
            case _:
                return {self.text(5): self._json(depth - 1) for _ in range(self.randrange(4))}

    def labels(self, numbers: range, letters: str) -> list[str]:
        """The number in each keeps them apart under any collation."""
        return [f"{self._few(letters)}<{number}>{self._few(letters)}" for number in numbers]

    def _few(self, letters: str) -> str:
        return "".join(self.choices(letters, k=self.randrange(3)))
