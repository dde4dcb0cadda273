"""What a consumer makes of a query's topics."""

from kafka.cluster import Cluster, Topic
from support.rows import Row, ordered


def held(topic: Topic) -> list[Row]:
    """The rows that compaction would leave."""
    return ordered(tuple(value.values()) for value in topic.latest().values())


def mirrors(kafka: Cluster) -> list[Topic]:
    names = sorted(kafka.admin.list_topics().topics)
    return [Topic(kafka, name) for name in names if name.startswith(f"__tenon_mirror.{kafka.name}")]
