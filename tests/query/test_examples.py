"""The recipe's query and the database examples run after their own `setup.sql`."""

import re

from following.network import POSTGRES, Source
from support.database import MYSQL
from support.lake import Lake
from support.manual import blocks, load_yaml
from support.process import ROOT, Tenon

from .scope import on


@on(MYSQL, full=[POSTGRES])
def test_the_target_equals_the_query(tenon: Tenon, source: Source, lake: Lake) -> None:
    kind = source.uri.partition(":")[0]
    example = ROOT / f"examples/{kind}-to-iceberg"
    spec = load_yaml((example / "pipeline.yaml").read_text())
    sql = spec["tables"][0]["query"]
    assert load_yaml(blocks("yaml", ROOT / "docs/recipes.md")[0])["tables"][0]["query"] == sql

    # The test's own database and login take the place of the example's.
    script = re.sub(r"--.*|\\connect.*", "", (example / "setup.sql").read_text())
    script = re.sub(r"CREATE (DATABASE|USER|ROLE) .*", "", script)
    script = re.sub(r"\btenon\b", source.user, script).replace("shop.", f"{source.name}.")
    if kind == MYSQL:
        source.run(f"REVOKE ALL, GRANT OPTION FROM {source.user}")
    source.run(*filter(str.strip, script.split(";")))
    spec |= {"source": {"kind": kind, "uri": source.uri}, "sink": lake.sink}
    tenon.once(spec)
    source.run("UPDATE customers SET name = 'Okapi' WHERE id = 44")
    tenon.once(spec)
    names = "id", "customer", "who", "amount"
    lake.assert_rows("orders", [row[:4] for row in source.rows(sql)], *names)
    tenon.verify(spec)
