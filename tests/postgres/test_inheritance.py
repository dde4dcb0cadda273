"""A table has the rows of those that inherit from it, as it does in a `SELECT`."""

from support.lake import Lake
from support.postgres import PgDatabase
from support.process import REFUSED, Tenon
from support.rows import ordered
from support.specs import ZONE

from .actions import FULL, assert_names, on_one_version, refusal, run_printed_statements
from .pipeline import Pipeline, repaired, running_and_stopped, stopped_and_running


def create_family(pg: PgDatabase) -> None:
    """One child has its columns in another order, and one has more columns and a child."""
    pg.run(
        "CREATE TABLE parcel (id int PRIMARY KEY, n int)",
        "CREATE TABLE reordered (n int, id int PRIMARY KEY)",
        "ALTER TABLE reordered INHERIT parcel",
        "CREATE TABLE wider (extra int, PRIMARY KEY (id)) INHERITS (parcel)",
        "CREATE TABLE grandchild (PRIMARY KEY (id)) INHERITS (wider)",
        "INSERT INTO parcel VALUES (1, 10), (5, 50)",
        "INSERT INTO reordered VALUES (20, 2), (60, 6)",
        "INSERT INTO wider VALUES (3, 30, 0), (7, 70, 0)",
        "INSERT INTO grandchild VALUES (4, 40, 0), (8, 80, 0)",
    )


def add_child(pg: PgDatabase, *statements: str) -> None:
    with pg.connection.transaction():
        pg.run("CREATE TABLE late (PRIMARY KEY (id)) INHERITS (parcel)", *statements)
        pg.run("INSERT INTO late VALUES (21, 0), (22, 0)")


@running_and_stopped
def test_the_copy_and_the_log_have_the_rows_of_children_and_grandchildren(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_family(pg)
    pg.allow_publishing()
    history = pg.table("parcel", target="history", writeMode="append")
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("parcel"), history, chunkRows=3)
    lake.assert_rows("parcel", pg.rows("TABLE parcel"))
    appended = pg.query("SELECT *, 'insert' FROM parcel")
    for statement in (
        "UPDATE parcel SET n = n + 1 RETURNING id, n, 'update'",
        "INSERT INTO reordered VALUES (90, 9) RETURNING id, n, 'insert'",
        "INSERT INTO grandchild VALUES (10, 100, 0) RETURNING id, n, 'insert'",
        "DELETE FROM parcel WHERE id IN (2, 4) RETURNING id, NULL, 'delete'",
    ):
        appended += pg.query(statement)
    pipeline.assert_equal("parcel")
    pipeline.assert_reaches(lake.rows, {"history": ordered(appended)})


@stopped_and_running
def test_a_row_that_moves_between_children_stays(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_family(pg)
    pg.allow_publishing()
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("parcel"))
    pg.run(
        """WITH moved AS (DELETE FROM reordered WHERE id = 2 RETURNING id)
        INSERT INTO wider SELECT id, 0 FROM moved"""
    )
    pipeline.assert_equal("parcel")
    with pg.connection.transaction():
        pg.run("INSERT INTO wider VALUES (6, 0)", "DELETE FROM reordered WHERE id = 6")
    pipeline.assert_equal("parcel")


@running_and_stopped
def test_an_upsert_target_follows_children_that_come_go_or_are_emptied(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_family(pg)
    pg.allow_publishing()
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("parcel"))
    add_child(pg, f"ALTER TABLE late OWNER TO {pg.user}")
    pipeline.assert_equal("parcel")
    for statement in (
        "UPDATE late SET n = 1",
        "TRUNCATE reordered",
        "TRUNCATE ONLY parcel",
        "DROP TABLE grandchild",
        "ALTER TABLE late NO INHERIT parcel; INSERT INTO late VALUES (23, 0)",
    ):
        pg.run(statement)
        pipeline.assert_equal("parcel")


@on_one_version
def test_a_followed_table_has_the_rows_of_its_children(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_depots((7, "north"))
    pg.run(
        "CREATE TABLE hub (PRIMARY KEY (id)) INHERITS (depot)", "INSERT INTO hub VALUES (8, 'a')"
    )
    pg.create_parcels((1, 7), (2, 8), (3, 9))
    pg.allow_publishing()
    pipeline = Pipeline(tenon, pg, lake, "stopped", pg.table("parcel", repaired("depot")))
    joined = f'SELECT p.*, zone AS "{ZONE}" FROM parcel p LEFT JOIN depot d ON d.id = depot_id'
    for statement in ("INSERT INTO hub VALUES (9, 'b')", "TRUNCATE hub"):
        pg.run(statement)
        pipeline.assert_selects({"parcel": joined})


@stopped_and_running
def test_a_login_that_may_not_publish_a_child_gets_a_statement_for_the_owner(
    tenon: Tenon, pg: PgDatabase, lake: Lake, moment: str
) -> None:
    create_family(pg)
    spec = pg.pipeline(lake.sink, pg.table("parcel"))
    run_printed_statements(pg, refusal(tenon, spec, "ALTER PUBLICATION", "reordered", "wider"))
    pipeline = Pipeline(tenon, pg, lake, moment, pg.table("parcel"))
    add_child(pg)
    run_printed_statements(pg, pipeline.assert_stops("ALTER PUBLICATION", "late"))
    pipeline.assert_equal("parcel")


@on_one_version
def test_a_child_without_a_replica_identity_is_refused_and_not_published(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    pg.create_parcels((1, 7))
    pg.run("CREATE TABLE heir () INHERITS (parcel)", "INSERT INTO heir VALUES (2, 7)")
    pg.allow_publishing()
    errors = refusal(tenon, pg.pipeline(lake.sink, pg.table("parcel")), "heir", FULL)
    # The server would refuse this if the child had been published.
    pg.run("UPDATE parcel SET depot_id = 8")
    run_printed_statements(pg, errors)
    pipeline = Pipeline(tenon, pg, lake, "stopped", pg.table("parcel"))
    pg.run("UPDATE heir SET id = 3")
    pipeline.assert_equal("parcel")


@on_one_version
def test_a_key_that_two_children_share_is_refused_unless_it_is_assumed_unique(
    tenon: Tenon, pg: PgDatabase, lake: Lake
) -> None:
    create_family(pg)
    pg.run("INSERT INTO grandchild VALUES (2, 20)")
    pg.allow_publishing()
    assert_names(tenon.once(pg.pipeline(lake.sink, pg.table("parcel")), REFUSED), "assumeUnique")
    tenon.once(pg.pipeline(lake.sink, pg.table("parcel", assumeUnique=True)))
    lake.assert_rows("parcel", pg.rows("SELECT DISTINCT * FROM parcel"))
