import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.DebeziumEngine.RecordCommitter;
import io.debezium.engine.RecordChangeEvent;
import io.debezium.engine.format.ChangeEventFormat;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.Converter;
import org.apache.kafka.connect.storage.HeaderConverter;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;

/**
 * Does for a Debezium connector what a Connect worker would, twice: each record goes to its topic
 * in JSON, and to that topic plus `_avro`. Arguments: BROKERS PARTITIONS REGISTRY PROPERTY=VALUE...
 */
public final class Capture
    implements DebeziumEngine.ChangeConsumer<RecordChangeEvent<SourceRecord>> {
  private record Encoding(String suffix, Converter keys, Converter values) {}

  private final List<Encoding> encodings;
  private final HeaderConverter headers = new SimpleHeaderConverter();
  private final Set<String> topics = new HashSet<>();
  private final int partitions;
  private final Admin admin;
  private final KafkaProducer<byte[], byte[]> producer;

  private Capture(String brokers, int partitions, String registry) {
    this.partitions = partitions;
    encodings =
        List.of(
            new Encoding("", new JsonConverter(), new JsonConverter()),
            new Encoding("_avro", new FramedAvro(registry), new FramedAvro(registry)));
    for (Encoding encoding : encodings) {
      encoding.keys.configure(Map.of(), true);
      encoding.values.configure(Map.of(), false);
    }
    Map<String, Object> client = Map.of("bootstrap.servers", brokers, "linger.ms", 0);
    admin = Admin.create(client);
    producer = new KafkaProducer<>(client, new ByteArraySerializer(), new ByteArraySerializer());
  }

  public static void main(String[] args) {
    Properties settings = new Properties();
    for (String arg : List.of(args).subList(3, args.length)) {
      String[] pair = arg.split("=", 2);
      settings.setProperty(pair[0], pair[1]);
    }
    DebeziumEngine.create(ChangeEventFormat.of(Connect.class))
        .using(settings)
        .using(Capture::ended)
        .notifying(new Capture(args[0], Integer.parseInt(args[1]), args[2]))
        .build()
        .run();
  }

  private static void ended(boolean success, String message, Throwable error) {
    new IllegalStateException(message, error).printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  @Override
  public void handleBatch(
      List<RecordChangeEvent<SourceRecord>> events,
      RecordCommitter<RecordChangeEvent<SourceRecord>> committer)
      throws InterruptedException {
    try {
      for (var event : events) {
        for (Encoding encoding : encodings) {
          var message = encode(event.record(), encoding);
          if (topics.add(message.topic())) {
            var topic = new NewTopic(message.topic(), partitions, (short) 1);
            admin.createTopics(List.of(topic)).all().get();
          }
          // One at a time: if a new topic refuses the first, a second would overtake it.
          producer.send(message).get();
        }
      }
    } catch (ExecutionException e) {
      throw new IllegalStateException(e);
    }
    // No offset is committed, since a run is never resumed.
    events.forEach(event -> System.out.println("delivered to " + event.record().topic()));
  }

  private ProducerRecord<byte[], byte[]> encode(SourceRecord record, Encoding encoding) {
    String topic = record.topic() + encoding.suffix;
    byte[] key = encoding.keys.fromConnectData(topic, record.keySchema(), record.key());
    byte[] value = encoding.values.fromConnectData(topic, record.valueSchema(), record.value());
    var message = new ProducerRecord<>(topic, record.kafkaPartition(), key, value);
    for (Header header : record.headers()) {
      byte[] text = headers.fromConnectHeader(topic, header.key(), header.schema(), header.value());
      message.headers().add(header.key(), text);
    }
    return message;
  }
}
