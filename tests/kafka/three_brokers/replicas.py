"""Creates replicated topics, and says which brokers hold and lead them."""

from confluent_kafka.admin import PartitionMetadata
from confluent_kafka.cimpl import NewTopic

from support.wait import DEADLINE_SECONDS, wait_until
from testbed.kafka_cluster import BROKERS

from ..cluster import Cluster, Topic


def create(topic: Topic, partitions: int, config: dict[str, str] | None = None) -> Topic:
    request = NewTopic(topic.name, partitions, BROKERS, config=config or {})
    topic.cluster.admin.create_topics([request])[topic.name].result(DEADLINE_SECONDS)
    wait_until(lambda: len(topic.ends()) == partitions, f"the creation of {topic.name}")
    return topic


def layout(kafka: Cluster) -> dict[str, list[PartitionMetadata]]:
    """The partitions of every topic, in order."""
    topics = kafka.admin.list_topics(timeout=DEADLINE_SECONDS).topics
    return {name: [p for _, p in sorted(t.partitions.items())] for name, t in topics.items()}


def counts(kafka: Cluster, topic: str) -> set[int]:
    """How many replicas its partitions have."""
    return {len(partition.replicas) for partition in layout(kafka)[topic]}


def are_in_sync(kafka: Cluster) -> bool:
    partitions = (partition for topic in layout(kafka).values() for partition in topic)
    return all(len(each.isrs) == len(each.replicas) for each in partitions)
