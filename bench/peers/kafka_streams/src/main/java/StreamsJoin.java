import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.state.Stores;

/**
 * The topic join in Kafka Streams. Arguments: PROPERTY=VALUE..., the settings of Streams.
 *
 * <p>It joins {@code orders} to {@code customers}, writes to the topic that is named like the
 * application, and exits once it has committed all the orders that were there at its start. As in
 * Tenon's spec, a {@code ${RUN}} in a value is taken from the environment. Values are JSON, or Avro
 * if {@code schema.registry.url} is set. With {@code window.ms}, it joins {@code clicks} to the
 * {@code impressions} of that long before them instead.
 */
public final class StreamsJoin {
  private static final String ORDERS = "orders";
  private static final String CUSTOMERS = "customers";
  private static final String CLICKS = "clicks";
  private static final String IMPRESSIONS = "impressions";
  private static final Duration GRACE = Duration.ofSeconds(30);
  private static final long POLL_MILLIS = 100;

  public static void main(String[] args) throws ExecutionException, InterruptedException {
    Properties settings = settings(args);
    String application = settings.getProperty(StreamsConfig.APPLICATION_ID_CONFIG);
    String brokers = settings.getProperty(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG);
    boolean isWindowed = settings.containsKey("window.ms");
    Topology topology =
        isWindowed ? windowJoin(application, settings) : tableJoin(application, settings);
    try (KafkaStreams streams = new KafkaStreams(topology, settings);
        Admin admin = Admin.create(Map.of(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, brokers))) {
      createIfMissing(admin, application);
      streams.start();
      Map<TopicPartition, Long> ends = endOffsets(admin, isWindowed ? CLICKS : ORDERS);
      if (isWindowed) {
        ends.putAll(endOffsets(admin, IMPRESSIONS));
      }
      while (!hasCommitted(admin, application, ends)) {
        if (!streams.state().isRunningOrRebalancing()) {
          throw new IllegalStateException("Kafka Streams stopped in state " + streams.state());
        }
        Thread.sleep(POLL_MILLIS);
      }
    }
  }

  private static Properties settings(String[] args) {
    Properties settings = new Properties();
    settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
    settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
    String run = System.getenv().getOrDefault("RUN", "${RUN}");
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      settings.put(pair[0], pair[1].replace("${RUN}", run));
    }
    return settings;
  }

  /** Values stay bytes outside the joiner, so loading the table parses nothing. */
  private static Topology tableJoin(String output, Properties settings) {
    String registry = settings.getProperty("schema.registry.url");
    ValueJoiner<byte[], byte[], byte[]> joiner =
        registry == null
            ? new JsonJoiner()
            : new AvroJoiner(new Registry(registry), ORDERS, CUSTOMERS, output);
    StreamsBuilder builder = new StreamsBuilder();
    KTable<byte[], byte[]> customers =
        builder.table(
            CUSTOMERS,
            Materialized.<byte[], byte[]>as(Stores.inMemoryKeyValueStore(CUSTOMERS))
                .withCachingDisabled());
    builder.<byte[], byte[]>stream(ORDERS).leftJoin(customers, joiner).to(output);
    return builder.build(settings);
  }

  /** The stores are in RocksDB, since one in memory visits every timestamp of a window. */
  private static Topology windowJoin(String output, Properties settings) {
    Duration before = Duration.ofMillis(Long.parseLong(settings.getProperty("window.ms")));
    StreamsBuilder builder = new StreamsBuilder();
    builder
        .<byte[], byte[]>stream(CLICKS)
        .leftJoin(
            builder.<byte[], byte[]>stream(IMPRESSIONS),
            new JsonJoiner(),
            JoinWindows.ofTimeDifferenceAndGrace(before, GRACE).after(Duration.ZERO))
        .to(output);
    return builder.build(settings);
  }

  /** For runs by hand. The runner creates the topic off the clock. */
  private static void createIfMissing(Admin admin, String topic)
      throws ExecutionException, InterruptedException {
    if (!admin.listTopics().names().get().contains(topic)) {
      NewTopic withDefaults = new NewTopic(topic, Optional.empty(), Optional.empty());
      admin.createTopics(List.of(withDefaults)).all().get();
    }
  }

  private static Map<TopicPartition, Long> endOffsets(Admin admin, String name)
      throws ExecutionException, InterruptedException {
    Map<TopicPartition, OffsetSpec> request = new HashMap<>();
    var topic = admin.describeTopics(List.of(name)).allTopicNames().get().get(name);
    for (var partition : topic.partitions()) {
      request.put(new TopicPartition(name, partition.partition()), OffsetSpec.latest());
    }
    Map<TopicPartition, Long> ends = new HashMap<>();
    admin.listOffsets(request).all().get().forEach((where, end) -> ends.put(where, end.offset()));
    return ends;
  }

  /** Offsets are part of the transaction, so they show only once its output is committed. */
  private static boolean hasCommitted(Admin admin, String group, Map<TopicPartition, Long> ends)
      throws ExecutionException, InterruptedException {
    var offsets = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
    for (var end : ends.entrySet()) {
      var committed = offsets.get(end.getKey());
      if ((committed == null ? 0 : committed.offset()) < end.getValue()) {
        return false;
      }
    }
    return true;
  }
}
