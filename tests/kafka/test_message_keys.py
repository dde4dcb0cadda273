"""A key means the same however its producer serialised it, or else it is a bad record."""

import json

from support.envelopes import LONG, SET_ASIDE, TEXT, set_aside, struct, wrapped
from support.lake import Lake
from support.process import FAILED, Tenon
from support.rows import pick
from support.specs import ZONE, step, table

from .cluster import Cluster, Data, Topic, encoded
from .serde import KEY, UNKNOWN_ID, Serde, framed, record


def spellings(serde: Serde, topic: Topic) -> tuple[dict[int, Data], dict[str, Data]]:
    """Numbers and texts, each in another form."""
    json_id = serde.register(f"{topic.name}-json", {"type": "object"}, "JSON")
    numbers: dict[int, Data] = {
        1: "1",
        2: '"2"',
        3: {"id": 3},
        4: "Struct{id=4}",
        5: wrapped(struct({"id": LONG}), {"id": 5}),
        6: wrapped(LONG, 6),
        7: serde.key(topic, KEY, {"id": 7}),
        8: serde.key(topic, "long", 8),
        9: framed(json_id, b'{"id":9}'),
        **{n: n.to_bytes(4, signed=True) for n in (10, 1000, -7)},
        **{n: n.to_bytes(8, signed=True) for n in (11, 70_000, -8)},
        # These are as long as Java's integers.
        1234: "1234",
        12345678: "12345678",
    }
    texts: dict[str, Data] = {
        "a1": "a1",
        "a2": '"a2"',
        "a3": {"id": "a3"},
        "a4": "Struct{id=a4}",
        "a5": wrapped(struct({"id": TEXT}), {"id": "a5"}),
        "a6": wrapped(TEXT, "a6"),
        "a7": serde.key(topic, record("Key", id="string"), {"id": "a7"}),
        "a8": serde.key(topic, "string", "a8"),
        "a9": framed(json_id, b'"a9"'),
        'é"': json.dumps('é"'),
        "abcd": "abcd",
    }
    return numbers, texts


def test_a_tombstone_deletes_its_row_whatever_the_form_of_its_key(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    numbers, _ = spellings(serde, kafka.topic("numbers"))
    _, texts = spellings(serde, kafka.topic("texts"))
    pairs: list[Data] = [
        {"id": 1, "site": "a"},
        "Struct{site=a,id=2}",
        wrapped(struct({"site": TEXT, "id": LONG}), {"site": "a", "id": 3}),
        serde.key(
            kafka.topic("pairs"), record("Key", site="string", id="long"), {"site": "a", "id": 4}
        ),
    ]
    cases: dict[str, tuple[dict[str, str], list[object], list[Data]]] = {
        "numbers": ({"id": "long"}, [0, *numbers], list(numbers.values())),
        "texts": ({"id": "string"}, ["0", *texts], list(texts.values())),
        "pairs": ({"id": "long", "site": "string"}, list(range(5)), pairs),
    }
    routes = []
    for name, (columns, ids, keys) in cases.items():
        topic = kafka.filled(name, ((None, {"id": each, "site": "a"}) for each in ids))
        topic.fill((key, None) for key in keys)
        routes.append(table(topic.name, name, columns=columns, primaryKey=list(columns)))
    tenon.once(kafka.pipeline(*routes, sink=lake.sink, **serde.options("json")))
    assert [lake.rows(name) for name in cases] == [[(0,)], [("0",)], [(0, "a")]]


def test_keys_of_any_form_match_on_either_side_and_keep_their_bytes(
    tenon: Tenon, kafka: Cluster, serde: Serde
) -> None:
    numbers, texts = spellings(serde, kafka.stream)
    serde.register(f"{kafka.table.name}-key", KEY)
    keys = [*numbers.items(), *texts.items()]
    kafka.stream.fill((key, {"depot_id": name}) for name, key in keys)
    kafka.table.fill((key, {"zone": str(name)}) for name, key in keys)
    bare = kafka.filled("bare", ((str(name), {"zone": str(name)}) for name, _ in keys))
    options = serde.options("json")
    steps = (
        step(kafka.reference(**options), table="by_field", on={"depot_id": "$key"}),
        step(kafka.reference(bare), table="by_key", on={"$key": "$key"}),
    )
    tenon.once(kafka.pipeline(kafka.route(*steps), **options))
    found = kafka.output.read()
    documents = [json.loads(message.value or "") for message in found]
    assert pick(documents, "by_field.zone", "by_key.zone") == [(str(n), str(n)) for n, _ in keys]
    for (name, key), message in zip(keys, found, strict=True):
        if name in (7, 8, 9, "a7", "a8", "a9"):
            # The sink has no registry in which the key's id would mean anything.
            assert (message.key or b"").decode() in (str(name), f'{{"id":{json.dumps(name)}}}')
        else:
            assert message.key == encoded(key)


def test_a_key_that_cannot_be_read_is_a_bad_record(
    tenon: Tenon, kafka: Cluster, lake: Lake, serde: Serde
) -> None:
    unreadable: list[Data] = [framed(UNKNOWN_ID, b"\x02"), '{"id": 1', '{"id": }']
    unfit: list[Data] = [{"number": 1}, "x1", {"id": "x1"}, "Struct{number=1}"]
    kafka.stream.fill([("1", {"id": 1}), *((key, None) for key in unreadable + unfit)])
    events = kafka.filled("events", ((key, {"id": 1}) for key in ["1", *unreadable]))
    # This one has no registry to ask.
    unreadable.append(serde.key(kafka.table, KEY, {"id": 1}))
    kafka.table.fill([("1", {"zone": "north"}), *((key, {"zone": "bad"}) for key in unreadable)])
    upsert = kafka.route(target="upsert", columns={"id": "long"}, primaryKey=["id"])
    joined = table(events.name, "joined", kafka.lookup(on={"$key": "$key"}), columns={"id": "long"})
    options = serde.options("json")
    errors = tenon.once(kafka.pipeline(upsert, sink=lake.sink, **options), FAILED).errors
    assert kafka.stream.place(0, 1) in errors

    tenon.once(kafka.pipeline(upsert, joined, sink=lake.sink, **options) | SET_ASIDE)
    assert (lake.rows("upsert"), lake.rows("joined", "id", ZONE)) == ([(1,)], [(1, "north")])
    places = (
        t.place(0, n) for t in (kafka.stream, events, kafka.table) for n in range(1, t.ends()[0])
    )
    assert set_aside(tenon) == sorted(places)
