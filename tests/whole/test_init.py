"""`tenon init` prints a spec that runs as it is."""

from kafka.cluster import Cluster, numbered
from support.lake import Lake
from support.process import BAD_SPEC, Tenon

from .shop import Shop, init, on_both


def bronze(tenon: Tenon) -> Lake:
    return Lake.embedded(tenon.folder / "warehouse", "bronze")


@on_both
def test_one_table_is_joined_along_its_foreign_keys(tenon: Tenon, shop: Shop) -> None:
    order = '"order"' if shop.is_postgres else "`order`"
    odd = '"Full ${name}"' if shop.is_postgres else "`Full ${name}`"
    key = "FOREIGN KEY ({}) REFERENCES {} (id)".format
    shop.db.create("country", "id INT PRIMARY KEY, name VARCHAR(9)", (1, "Peru"))
    shop.db.create(
        "person",
        f"id INT PRIMARY KEY, {odd} VARCHAR(9), country_id INT, boss_id INT, "
        f"{key('country_id', 'country')}, {key('boss_id', 'person')}",
        (1, "Ada", 1, None),
        (2, "Bo", None, 1),
    )
    shop.db.create(
        "order",
        "id INT PRIMARY KEY, buyer_id INT, seller_id INT, "
        f"{key('buyer_id', 'person')}, {key('seller_id', 'person')}",
        (1, 1, 2),
        (2, None, 1),
    )
    spec = init(tenon, shop.db.uri, "order")
    tenon.env["SOURCE_PASSWORD"] = shop.db.server.password
    tenon.once(spec)
    shop.db.run("UPDATE country SET name = 'Chile'", f"INSERT INTO {order} VALUES (3, 2, 2)")
    tenon.once(spec)

    columns = "id", "buyer_Full ${name}", "country_name", "seller_Full ${name}", "country_name2"
    expected = [(1, "Ada", "Chile", "Bo", None), (2, None, None, "Ada", "Chile")]
    bronze(tenon).assert_rows("order", [*expected, (3, "Bo", None, "Bo", None)], *columns)
    tenon.verify(spec)


@on_both
def test_several_tables_are_mirrored_and_a_mistyped_one_is_named(tenon: Tenon, shop: Shop) -> None:
    shop.add("orders", "users", "sessions")
    tenon.env["SOURCE_PASSWORD"] = shop.db.server.password

    tenon.once(init(tenon, shop.db.uri, "orders", "users"))
    mistyped = tenon.spawn(tenon.binary, "init", shop.db.uri, "ordres").finish(BAD_SPEC)

    assert len(bronze(tenon).catalog().list_tables("bronze")) == 2
    assert f"did you mean `{shop.schema}.orders`" in mistyped.errors
    assert not mistyped.stdout


def test_a_topic_gets_the_columns_of_a_sample(tenon: Tenon, kafka: Cluster) -> None:
    topic = kafka.filled("clicks", numbered([1, 2]))

    tenon.once(init(tenon, kafka.server.uri, topic.name))

    bronze(tenon).assert_rows(topic.name.replace("-", "_"), [(1,), (2,)])


def test_files_are_loaded(tenon: Tenon) -> None:
    orders = tenon.write("My Orders.jsonl", '{"id": 1, "note": "a"}\n')
    users = tenon.write("users.csv", "id;name\n7;Ada\n")

    tenon.run(init(tenon, str(orders), str(users)))

    bronze(tenon).assert_rows("my_orders", [(1, "a")])
    assert bronze(tenon).rows("users", "name") == [("Ada",)]


def test_a_parameter_never_passes_for_the_host(tenon: Tenon) -> None:
    uri = "postgres://me:hunter2@127.0.0.1:1/shop?sslrootcert=/home/a@127.0.0.1:2/ca.pem"
    assert (
        "not a valid database URI" in tenon.spawn(tenon.binary, "init", uri).finish(BAD_SPEC).errors
    )


def test_a_uri_of_no_source_is_refused_unprinted(tenon: Tenon) -> None:
    for uri in ("oracle://me:hunter2@127.0.0.1/shop", "me:hunter2@127.0.0.1/shop"):
        assert "postgres://" in tenon.spawn(tenon.binary, "init", uri).finish(BAD_SPEC).errors
