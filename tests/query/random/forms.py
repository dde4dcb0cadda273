"""The grammar of expressions: for each kind of value, the ways to write one.

`$kind` is a hole for an expression or a word, and `$T` for one kind throughout a form. Forms are
apart by `;` or a line. A form in brackets is an operator, and sometimes loses them.
"""

import re

Grammar = dict[str, list[str]]

TO_DECIMAL = "AS decimal"
"""A cast that fails in Tenon alone for a NaN, since its decimals have none."""
GROUPS = {
    "exact": ("int", "dec"),
    "num": ("int", "int", "dec", "dec", "float"),
    "when": ("date", "ts", "tstz"),
    "stamp": ("ts", "tstz"),
    "T": (*["int", "dec", "text"] * 3, "float", "bool", "date", "ts", "tstz", "enum"),
    "any": (*["int", "dec", "text"] * 3, "float", "bool", "date", "ts", "tstz", "enum", "json"),
    "whatever": ("int", "dec", "text", "float", "date", "json", "bytes", "other"),
}
CHOICES = """
    COALESCE($T, $T); COALESCE($T, $T, $T); NULLIF($T, $T); CASE WHEN $bool THEN $T END
    CASE WHEN $bool THEN $T ELSE $T END; CASE WHEN $bool THEN $T WHEN $bool THEN $T ELSE $T END
    CASE $small WHEN 1 THEN $T WHEN $small THEN $T ELSE $T END
    CASE $text WHEN $word THEN $T ELSE $T END; GREATEST($T, $T); LEAST($T, $T, $T)
"""
"""These give whichever kind they take."""

COMMON = {
    "compare": "=; =; <>; !=; <; <=; >; >=",
    "equal": "=; =; <>",
    "side": "BOTH; LEADING; TRAILING",
    "sum": "+; -",
    "op": "+; -; *",
    "digits": "0; 1; 2; 2; 3; 6; -1; -2; 12",
    "size": "12,2; 5,1; 18,6; 38,10; 10,0; 4,4; 45,5",
    "pattern": r"'a%'; '%b%'; '_'; '%'; 'A_C'; '%e'; 'a'; '__%'; '%\%'; 'a\_c'; '%ss%'; '% '; 'é%'",
    "piece": "'a'; ','; ' '; 'ab'; ''; 'B'; 'é'; '@'; 'ss'",
    "label": "'new'; 'Paid'; 'sent'; '10'",
    "bool": """
        ($num $compare $num); ($exact $compare $exact); ($int $compare $small)
        ($text $equal $text); ($text $equal $word); ($text $compare $text); ($T $equal $T)
        ($text COLLATE $binary $compare $text); ($when $compare $when); ($when $compare $day)
        ($enum $equal $label); ($enum $compare $label); ($enum $not IN ($label, $label))
        ($bool AND $bool); ($bool OR $bool); ($bool AND $bool); ($bool OR $bool); (NOT $bool)
        ($any IS $not NULL); ($whatever IS $not NULL); ($bool IS $not TRUE); ($bool IS $not FALSE)
        ($T $not IN ($T, $T)); ($num $not IN (0, 1, 2.5, $num)); ($int $not IN (1, 2, 3))
        ($text $not IN ($word, $word, $word)); ($when $not IN ($day, $day))
        ($num $not BETWEEN $num AND $num); ($when $not BETWEEN $day AND $day)
        ($text $not LIKE $pattern); ($text $not LIKE $pattern); ($text LIKE $text)
        ($text LIKE '%!%%' ESCAPE '!'); ($text COLLATE $collation = $text)
    """,
    "int": """
        ($int $op $int); ($int $op $int); ($int $op $small); ($int % $int); (- $int); abs($int)
        mod($int, $int); length($text); char_length($text); octet_length($text); length($bytes)
        position($piece IN $text); position($text IN ($text COLLATE $binary))
    """,
    "dec": """
        ($dec $op $exact); ($exact $op $dec); ($dec $op $dec); ($dec / $exact); ($int / $dec)
        ($dec % $exact); mod($exact, $dec); (- $dec); abs($dec); sign($exact); round($exact)
        round($dec, $digits); round($exact, $digits); round($dec, $small); ceil($exact); floor($dec)
        ceiling($dec); round($exact / $exact, $digits); COALESCE($int, $dec); GREATEST($dec, $int)
        CAST($num AS decimal($size)); CAST($exact AS decimal($size))
        CAST($numeral AS decimal($size))
        CASE WHEN $bool THEN $int ELSE $dec END; NULLIF($dec, $int); extract($field FROM $when)
        extract($clock FROM $stamp)
    """,
    "float": """
        ($float $op $num); ($num $op $float); ($float / $num); ($num / $float); (- $float)
        abs($float); sign($float); round($float); ceil($float); floor($float); sqrt($float)
        sqrt(abs($num)); power($float, $small); power($num, $float); pow($int, 2); exp($float)
        ln($float); ln($int); COALESCE($float, $exact); LEAST($exact, $float)
    """,
    "text": """
        lower($text); upper($text); concat($text, $text); concat($text, '-', $exact); concat($any)
        concat_ws($piece, $int, $text, $text); concat_ws($text, $text, $any); substr($text, $small)
        substring($text, $small, $small); substring($text FROM $small FOR $small); md5($text)
        substring($text FROM $small); left($text, $small); right($text, $small); trim($text)
        ltrim($text); rtrim($text); trim($side $piece FROM $text); trim($side FROM $text)
        trim($piece FROM $text); replace($text, $piece, $text); replace($text, $text, $piece)
        lpad($text, $small, $piece); rpad($text, $small, $text); reverse($text); md5($bytes)
        repeat($text, $small); ($text COLLATE $collation); GREATEST($text COLLATE $binary, $text)
    """,
    "date": "date($when); CAST($when AS date); CAST($dated AS date); COALESCE($date, $day)",
    "ts": "COALESCE($ts, $date); GREATEST($date, $ts); COALESCE($ts, $day)",
    "tstz": "COALESCE($tstz, $ts)",
    "numeral": "trim($numeral); concat($exact); left($numeral, $small); lower($text)",
    "dated": "trim($dated); concat($when); left($dated, 10)",
}

POSTGRES = {
    "binary": '"C"; "C"; "POSIX"',
    "collation": '"C"; "default"; "en-x-icu"',
    "integer": "int; integer; bigint; smallint; int8",
    "real": "float8; double precision; real; float",
    "string": "text; text; varchar; varchar(3); char(4)",
    "field": """
        year; month; day; quarter; week; dow; isodow; doy; isoyear; epoch; decade; century
    """,
    "clock": "hour; minute; second; milliseconds; microseconds; epoch",
    "unit": "year; quarter; month; week; day; hour; minute; second; milliseconds; decade",
    "interval": """
        INTERVAL '1 day'; INTERVAL '1 month'; INTERVAL '-13 months'; INTERVAL '90 minutes'
        INTERVAL '1 year 2 days 03:00:00'; INTERVAL '24 hours'; INTERVAL '2' day; '1 week'::interval
        INTERVAL '1.5 seconds'; INTERVAL '1.5 days'; $small * INTERVAL '1 day'
    """,
    "zone": "'UTC'; 'America/New_York'; 'Europe/Dublin'; 'Asia/Kolkata'; '+02'; 'EST'; 'CET'",
    "picture": """
        'YYYY-MM-DD'; 'YYYY-MM'; 'HH24:MI:SS'; 'DD Mon YYYY'; 'FMDay, FMDD FMMonth'; 'IYYY-IW'
        'YYYY"Q"Q'; 'HH12:MI AM'; 'YYYYMMDD'; 'SS.MS US'; 'Month DY DDD D'; 'YY/MM/DD'
    """,
    "member": "'a'; 'a'; 'b'; 'k y'; 'bb'; 0; 1; -1",
    "path": "'{a}'; '{a,a}'; '{b,0}'; '{a,-1}'; '{a,bb}'; '{}'",
    "sha": "sha224; sha256; sha384; sha512",
    "bool": """
        ($T IS $not DISTINCT FROM $T); ($num IS $not DISTINCT FROM $num)
        ($text $not ILIKE $pattern)
        starts_with($text, $piece); starts_with($text, $text); CAST($numeral AS boolean)
        ($small::int)::boolean; ($json ->> $member = $word); ($bytes = $bytes)
    """,
    "int": """
        ($int / $int); ($int / $small); CAST($num AS $integer); ($num)::$integer; ($bool)::int
        ($numeral)::$integer; strpos($text, $piece); strpos($text, $text); ($date - $date)
        ($json ->> $member)::int
    """,
    "dec": """
        trunc($dec); trunc($exact, $digits); div($exact, $exact); ($num)::numeric
        ($numeral)::numeric; ($int::numeric / $int); extract(epoch FROM $stamp - $stamp)
        extract(day FROM $ts - $ts); round(($float)::numeric, $digits)
    """,
    "float": """
        ($num)::$real; CAST($numeral AS $real); trunc($float)
        date_part('$field', $when); date_part('$clock', $stamp)
    """,
    "text": """
        ($text || $text); ($text || $any); ($exact || $text); ($any)::$string; ($enum)::text
        CAST($exact AS $string); ($when)::text; ($other)::text; btrim($text); btrim($text, $piece)
        ltrim($text, $piece); rtrim($text, $text); split_part($text, $piece, $small)
        lpad($text, $small); to_char($when, $picture); to_char($stamp, $picture)
        ($json ->> $member); ($json ->> $member); ($json #>> $path); encode($bytes, 'hex')
        encode($sha(convert_to($text, 'UTF8')), 'hex')
    """,
    "date": """
        ($date $sum $small); ($date + mod($int, 99999)::int); ($when)::date
        make_date(2024, $small, 28); make_date($int::int, 2, $small)
    """,
    "ts": """
        ($ts $sum $interval); ($date $sum $interval); date_trunc('$unit', $ts); ($when)::timestamp
        ($tstz AT TIME ZONE $zone); ($dated)::timestamp; CAST($ts AS timestamp(0))
    """,
    "tstz": """
        ($tstz $sum $interval); ($interval + $tstz); date_trunc('$unit', $tstz); to_timestamp($int)
        to_timestamp($dec % 1e10); date_trunc('$unit', $date); ($ts AT TIME ZONE $zone)
        ($when)::timestamptz; ($dated)::timestamptz
    """,
    "json": "($json -> $member); ($json -> $member); ($json #> $path)",
    "bytes": "convert_to($text, 'UTF8'); $sha($bytes)",
    "other": "($stamp - $stamp)",
}

MYSQL = {
    "binary": "utf8mb4_bin",
    "collation": "utf8mb4_bin; utf8mb4_general_ci; utf8mb4_unicode_ci",
    "integer": "SIGNED; UNSIGNED; SIGNED INTEGER",
    "field": "YEAR; MONTH; DAY; QUARTER; WEEK; YEAR_MONTH",
    "clock": "HOUR; MINUTE; SECOND; MICROSECOND",
    "days": "DAY; DAY; WEEK; MONTH; MONTH; QUARTER; YEAR",
    "unit": "$days; $clock",
    # MariaDB wraps a count of 32 bits round.
    "count": "$small; mod($int, 900)",
    "part": "YEAR; QUARTER; MONTH; DAY; DAYOFMONTH; DAYOFWEEK; WEEKDAY; DAYOFYEAR",
    "zone": "'+00:00'; '+05:30'; '-08:00'; '+13:00'; 'UTC'",
    "picture": """
        '%Y-%m-%d'; '%Y-%m'; '%H:%i:%s'; '%e %b %y'; '%W, %M %D'; '%x-%v'; '%h:%i %p'; '%j %a %w'
        '%T.%f'; '%r %k %l %c'; '%U %u %V %X'; '100%% %q'
    """,
    "path": """'$.a'; '$.a'; '$.b'; '$.b[0]'; '$."k y"'; '$.a.a'; '$[0]'; '$.a[1]'; '$'; '$.z'""",
    "bool": """
        ($T <=> $T); ($num <=> $num); ($bool XOR $bool); ISNULL($any); (NOT $num); ($int AND $dec)
        ($num IS $not TRUE); ($text = $int); (JSON_UNQUOTE(JSON_EXTRACT($json, $path)) = $word)
    """,
    "int": """
        ($int DIV $int); ($exact DIV $exact); ($int MOD $small); CAST($num AS $integer); sign($num)
        CAST($numeral AS $integer); LOCATE($piece, $text COLLATE $binary); ($bool + $bool)
        LOCATE($text, $text COLLATE $binary, $small); INSTR($text COLLATE $binary, $piece)
        INSTR($text, $piece); $part($when); $part($when); $clock($stamp); DATEDIFF($when, $when)
        TIMESTAMPDIFF($unit, $when, $when); UNIX_TIMESTAMP($date); round($int, $digits)
        TRUNCATE($int, $digits); CAST(JSON_VALUE($json, $path) AS SIGNED)
    """,
    "dec": """
        ($int / $int); ($int / $small); TRUNCATE($dec, $digits); UNIX_TIMESTAMP($stamp)
        IFNULL($dec, $int); IF($bool, $int, $dec); ($exact / $exact * $exact)
    """,
    "float": """
        CAST($num AS DOUBLE); CAST($num AS FLOAT); CAST($numeral AS DOUBLE); round($float, $digits)
        TRUNCATE($float, $digits); ($float % $num)
    """,
    "text": """
        CAST($any AS CHAR); CAST($exact AS CHAR); CAST($text AS CHAR(3)); CAST($when AS CHAR)
        CONVERT($text USING utf8mb4); SUBSTRING_INDEX($text, $piece, $small); lower($enum)
        SUBSTRING_INDEX($text, $text, $small); DATE_FORMAT($when, $picture); IFNULL($enum, $text)
        DATE_FORMAT($stamp, $picture); JSON_UNQUOTE($json); JSON_VALUE($json, $path); HEX($text)
        JSON_UNQUOTE(JSON_EXTRACT($json, $path)); SHA2($text, 256); SHA2($text, 512); HEX($int)
        (CONVERT($text USING utf8mb4) COLLATE $collation); SHA2($bytes, 224); HEX($bytes); md5($int)
    """,
    "date": """
        ($date $sum INTERVAL $small $days); DATE_ADD($date, INTERVAL $count $days); LAST_DAY($when)
        DATE_SUB($date, INTERVAL 1 $days)
    """,
    "ts": """
        ($stamp $sum INTERVAL $small $unit); DATE_ADD($when, INTERVAL $count $unit)
        DATE_SUB($stamp, INTERVAL $small $unit); (INTERVAL 1 $unit + $ts); CAST($when AS DATETIME)
        CAST($stamp AS DATETIME(3)); CAST($dated AS DATETIME(6)); CONVERT_TZ($stamp, $zone, $zone)
        FROM_UNIXTIME($int); FROM_UNIXTIME($dec); DATE_ADD($ts, INTERVAL '1:30' HOUR_MINUTE)
    """,
    "json": "JSON_EXTRACT($json, $path)",
}
MYSQL_CHOICES = "IF($bool, $T, $T); IFNULL($T, $T)"
ARROWS = {"text": "($document ->> $path); ($document ->> $path)", "json": "($document -> $path)"}
"""MariaDB has none, and MySQL's take only a column."""


def _split(text: str) -> list[str]:
    return [form.strip() for form in re.split(r"[;\n]", text.strip())]


def grammar(dialect: str) -> Grammar:
    own = {"postgres": [POSTGRES], "mariadb": [MYSQL], "mysql": [MYSQL, ARROWS]}[dialect]
    forms = {"choice": _split(CHOICES) + _split(MYSQL_CHOICES) * (dialect != "postgres")}
    for part in (COMMON, *own):
        for kind, text in part.items():
            forms.setdefault(kind, []).extend(_split(text))
    return forms
