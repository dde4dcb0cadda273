"""Random keys, of which many differ only in what some collation or type overlooks."""

# ruff: noqa: RUF001

import random
import re
import unicodedata
from decimal import Decimal

LATIN = (
    "a A á Á à ä Ä ª",
    "e E é É è ê ë",
    "i I í ï İ ı",
    "o O ó ö Ö ø Ø º",
    "u U ü Ü ú y Y ÿ",
    "n N ñ Ñ",
    "c C ç Ç č Č",
    "d D ð Ð đ",
    "k K \u212a",
    "v V w W",
    "s S ſ š ß",
    "ss SS ß ẞ sS",
    "ae AE æ Æ ä Ä",
    "oe OE œ Œ ö Ö",
    "ue UE ü Ü",
    "fi FI ﬁ",
    "ij IJ ĳ Ĳ",
    "th TH þ Þ",
    # Contractions, and what parts them.
    "aa AA Aa aA å Å \u212b a\u200da",
    "ch CH Ch cH c\u00adh c\u200dh",
    "ll LL Ll lL l·l ŀl ł",
    "dž DŽ Dž ǆ ǅ",
    "1 ¹ １ ١ ①",
    "- _ ‐ . ? \ufffd",
    "a\u0323\u0302 a\u0302\u0323 ậ Ậ â\u0323 a",
)
OTHER_SCRIPTS = (
    "е Е ё Ё ѐ",
    "и И й Й и\u0323\u0306 і",
    "г Г ґ Ґ ѓ",
    "σ Σ ς ϲ",
    "α Α ά Ά ᾳ \u1f71",
    "μ Μ µ",
    "ος ΟΣ οσ ός",
    "เก กเ เก่ เก้ แก",
    "กำ ก\u0e4d\u0e32 กา ก",
    "ເກ ກເ ເກ່",
    "は ハ ﾊ ば バ ぱ ﾊﾞ",
    "つ っ ツ ッ ﾂ",
    "かあ カア カー かー かゝ かか",
    "가 각 \u1100\u1161 \u3131\u314f ㉮",
    "한 하\u11ab 하ㄴ",
    "一 ⼀ ㊀ 壹",
    "豈 \uf900 岂 㐀",
    "𠀀 𠀁 \U0002f800 丽",
    "🙂 🙃 🍣 🍺 \ufffd",
    "❤ ❤\ufe0f 👍 👍🏽",
    "𐐀 𐐨 𝐀 Ａ",
    "ا أ آ ﺍ اَ",
    "क़ क\u093c क",
    "\u0378 \u0379 \ue000 \U000e0100 \U0010fffd",
)
"""Each entry lists spellings that are close to one another."""

IGNORABLE = "\u00ad\u200b\u200d\ufeff\u034f\x01\x7f\u0301\u0308"
PADDING = (
    " ",
    " ",
    " ",
    "   ",
    "\u00a0",
    "\t",
    "\u3000",
    " \t",
    "\t ",
    " \u00a0 ",
    " \u200b",
    "\n",
)


class Words:
    """Spells a fixed set of words again and again, often with one small difference."""

    def __init__(self, dice: random.Random, count: int) -> None:
        self._dice = dice
        parts = [[part] for part in LATIN + OTHER_SCRIPTS]
        while len(parts) < count:
            script = dice.choice([LATIN, LATIN, OTHER_SCRIPTS, LATIN + OTHER_SCRIPTS])
            parts.append(dice.choices(script, k=dice.randint(2, 3)))
        self._words = [[part.split(" ") for part in word] for word in [[""], *parts]]

    def draw(self) -> str:
        dice = self._dice
        parts = dice.choice(self._words)
        text = "".join(dice.choice(part if dice.random() < 0.6 else part[:1]) for part in parts)
        if dice.random() < 0.3:
            text = dice.choice([str.upper, str.lower, str.title])(text)
        if dice.random() < 0.2:
            text = unicodedata.normalize("NFD", text)
        if dice.random() < 0.15:
            at = dice.randint(0, len(text))
            text = text[:at] + dice.choice(IGNORABLE + " ") + text[at:]
        return text + dice.choice(PADDING) if dice.random() < 0.3 else text


def number(dice: random.Random, kind: str) -> str:
    """One that fits the SQL type. Few digits at many scales make for hits and for near misses."""
    declared = re.search(r",(\d+)\)", kind)
    most = 0 if "INT" in kind.upper() else int(declared[1]) if declared else 3
    scale = dice.randint(0, most)
    value = Decimal(dice.randint(-60, 60) * dice.choice([1, 1, 10, 100])).scaleb(-scale)
    return f"{value:.{dice.randint(scale, most)}f}"
