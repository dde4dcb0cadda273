"""Every example in the manual is run or checked, and its links and names lead somewhere."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.database import Database
from support.lake import Lake
from support.manual import FENCE, PAGES, blocks, load_yaml
from support.postgres import PgDatabase
from support.process import BAD_SPEC, ROOT, Tenon
from support.specs import Spec
from testbed import Postgres

DOCS = ROOT / "docs"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def completed(example: Spec | list[Spec]) -> Spec:
    """A whole spec around a part of one."""
    part = {"enrich": example} if isinstance(example, list) else example
    table = {"source": "shop.orders", "target": "orders"}
    source = {"kind": "file"} if "columns" in part else {"kind": "mysql", "uri": "mysql://u@h/shop"}
    spec = {"pipeline": "p", "source": source, "tables": [table]}
    (spec if part.keys() & {"source", "sink", "references", "tables"} else table).update(part)
    return spec


def test_there_are_no_examples_of_a_kind_that_is_not_checked() -> None:
    kinds = {kind for page in PAGES for kind, _ in FENCE.findall(page.read_text())}
    assert kinds == {"yaml", "sh", "json", "sql", "python", "text"}


def test_every_spec_passes_the_offline_check(tenon: Tenon) -> None:
    shutil.copy(ROOT / "examples/tutorial/sales.sql", tenon.folder)
    for block in blocks("yaml"):
        tenon.env |= dict.fromkeys(re.findall(r"\$\{(\w+)\}", block), "value")
        tenon.env["SHOP_DATABASE"] = "postgres://tenon@localhost/shop"
        tenon.check(completed(load_yaml(block)), "--offline")


def test_every_json_example_is_json() -> None:
    assert all(isinstance(json.loads(block), dict) for block in blocks("json"))


def test_every_shell_example_parses_and_names_scripts_that_exist() -> None:
    for block in blocks("sh"):
        subprocess.run(["bash", "-n"], input=block, text=True, check=True)
        for script in re.findall(r"(?<![\w/])(?:scripts|bench|deploy)/[\w./-]+", block):
            assert (ROOT / script).exists(), script


def test_every_tenon_command_in_the_manual_and_the_help_has_valid_arguments(tenon: Tenon) -> None:
    usage = tenon.spawn(tenon.binary, "--help").finish().stdout
    names = re.findall(r"^  (\w+)  ", usage.partition("Options:")[0], re.MULTILINE)
    helps = [tenon.spawn(tenon.binary, "help", name).finish().stdout for name in names[:-1]]
    assert all("Example" in text for text in helps)
    for line in set(
        re.findall(r"^ *tenon (\w.*?)(?:  | \d?>| \||$)", "\n".join(blocks("sh") + helps), re.M)
    ):
        # With its arguments accepted, it gets as far as missing its file, or its source.
        words = shlex.split(re.sub(r"^init \S+", "init nothing://", line))
        run = tenon.spawn(tenon.binary, *words).finish((0, BAD_SPEC))
        assert run.status == 0 or re.search("No such file|no source that", run.stderr), line


def test_the_quickstart_prints_what_the_manual_shows(tenon: Tenon) -> None:
    example = tenon.folder / "examples/quickstart"
    shutil.copytree(
        ROOT / "examples/quickstart", example, ignore=shutil.ignore_patterns("warehouse")
    )
    spec, shown = example / "pipeline.yaml", blocks("text")
    assert tenon.spawn(tenon.binary, "preview", spec, "-n", "2").finish().stdout in shown
    summary = tenon.spawn(tenon.binary, "run", spec).finish().stderr
    assert summary[summary.index("shop.orders: 11 read") :] in shown
    for block in blocks("python"):
        read = subprocess.check_output([sys.executable, "-c", block], cwd=tenon.folder, text=True)
        assert "Harbour Bakery" in read


def statements(block: str) -> list[str]:
    return [sql.strip() for sql in re.sub(r"--.*", "", block).split(";") if sql.strip()]


def test_the_grants_for_mysql_suffice(tenon: Tenon, db: Database, lake: Lake) -> None:
    db.create("customers", "id BIGINT PRIMARY KEY", (41,), (44,))
    db.create("orders", "id BIGINT PRIMARY KEY, customer_id BIGINT", (1, 41), (2, 44))
    db.run(f"REVOKE ALL, GRANT OPTION FROM {db.user}")
    grants, cascade, *_ = blocks("sql", DOCS / "databases.md")
    db.run(*statements(grants.replace("shop.", f"{db.name}.").replace("tenon", db.user)))
    history = db.table("orders", target="history", writeMode="append")
    spec = db.pipeline(lake.sink, db.table("orders"), history)
    tenon.once(spec)
    assert lake.rows("history", "id") == [(1,), (2,)]
    db.run(*statements(cascade))
    tenon.once(spec)
    assert lake.rows("orders") == [(2, 44)]


def test_the_statements_for_postgres_set_a_pipeline_up_and_retire_it(
    tenon: Tenon, postgres: Postgres, lake: Lake
) -> None:
    _, _, grants, *upkeep = blocks("sql", DOCS / "databases.md")
    with PgDatabase(postgres) as pg:
        pg.create("orders", "id bigint PRIMARY KEY, note text", (1, "a"), identity="DEFAULT")
        pg.run(*statements(grants.replace("'...'", f"'{postgres.password}'")))
        names = {"slotName": "tenon_orders", "publication": "tenon_orders"}
        pg.run("CREATE PUBLICATION tenon_orders FOR TABLE orders WITH (publish_via_partition_root)")
        uri = pg.uri.replace(f"//{pg.user}:", "//tenon:")
        spec = pg.pipeline(lake.sink, pg.table("orders"), publish=False, uri=uri, **names)
        tenon.once(spec)
        assert lake.rows("orders") == [(1, "a")]
        tenon.command("drop", spec, "--yes").finish()
        pg.run(*statements("".join(upkeep)), "DROP OWNED BY tenon", "DROP ROLE tenon")
        assert not pg.slots


def anchors(page: Path) -> set[str]:
    titles = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page: Path) -> None:
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
