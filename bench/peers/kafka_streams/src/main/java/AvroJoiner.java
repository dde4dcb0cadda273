import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.streams.kstream.ValueJoiner;

/**
 * Makes one record with the fields of both, in Confluent's framing. The order wins a clash.
 *
 * <p>It takes each topic to have one schema. Strings stay UTF-8, and logical types stay raw.
 */
final class AvroJoiner implements ValueJoiner<byte[], byte[], byte[]> {
  private static final int FRAME_BYTES = 5;
  private static final GenericData DATA = new GenericData().setFastReaderEnabled(true);

  private final ThreadLocal<Merger> mergers;

  AvroJoiner(Registry registry, String ordersTopic, String customersTopic, String outputTopic) {
    Registry.Entry orders = registry.latest(ordersTopic);
    Registry.Entry customers = registry.latest(customersTopic);
    List<Schema.Field> added =
        customers.schema().getFields().stream()
            .filter(field -> orders.schema().getField(field.name()) == null)
            .toList();
    Registry.Entry output = registry.register(outputTopic, extended(orders.schema(), added));
    mergers = ThreadLocal.withInitial(() -> new Merger(orders, customers, added, output));
  }

  @Override
  public byte[] apply(byte[] order, byte[] customer) {
    try {
      return mergers.get().merge(order, customer);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static Schema extended(Schema order, List<Schema.Field> added) {
    List<Schema.Field> fields = new ArrayList<>();
    for (Schema.Field field : order.getFields()) {
      fields.add(new Schema.Field(field, field.schema()));
    }
    for (Schema.Field field : added) {
      Schema optional = Schema.createUnion(Schema.create(Schema.Type.NULL), field.schema());
      fields.add(new Schema.Field(field.name(), optional));
    }
    return Schema.createRecord("enriched", null, null, false, fields);
  }

  /** Reads each message into the record of the one before. */
  private static final class Reader {
    private final int id;
    private final GenericDatumReader<GenericRecord> reader;
    private BinaryDecoder decoder;
    private GenericRecord record;

    Reader(Registry.Entry entry) {
      id = entry.id();
      reader = new GenericDatumReader<>(entry.schema(), entry.schema(), DATA);
    }

    GenericRecord read(byte[] message) throws IOException {
      if (message[0] != 0 || ByteBuffer.wrap(message).getInt(1) != id) {
        throw new IOException("a message does not have the schema " + id);
      }
      int length = message.length - FRAME_BYTES;
      decoder = DecoderFactory.get().binaryDecoder(message, FRAME_BYTES, length, decoder);
      record = reader.read(record, decoder);
      return record;
    }
  }

  /** What one thread reuses, so that a message allocates little but its output. */
  private static final class Merger {
    private final Reader orders;
    private final Reader customers;
    private final List<Schema.Field> added;
    private final byte[] frame;
    private final GenericRecord merged;
    private final GenericDatumWriter<GenericRecord> writer;
    private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    private final BinaryEncoder encoder = EncoderFactory.get().binaryEncoder(bytes, null);

    Merger(
        Registry.Entry orders,
        Registry.Entry customers,
        List<Schema.Field> added,
        Registry.Entry output) {
      this.orders = new Reader(orders);
      this.customers = new Reader(customers);
      this.added = added;
      frame = ByteBuffer.allocate(FRAME_BYTES).putInt(1, output.id()).array();
      merged = new GenericData.Record(output.schema());
      writer = new GenericDatumWriter<>(output.schema(), DATA);
    }

    byte[] merge(byte[] order, byte[] customer) throws IOException {
      GenericRecord own = orders.read(order);
      GenericRecord match = customer == null ? null : customers.read(customer);
      int at = 0;
      for (int count = own.getSchema().getFields().size(); at < count; at++) {
        merged.put(at, own.get(at));
      }
      for (Schema.Field field : added) {
        merged.put(at++, match == null ? null : match.get(field.pos()));
      }
      bytes.reset();
      encoder.writeFixed(frame);
      writer.write(merged, encoder);
      encoder.flush();
      return bytes.toByteArray();
    }
  }
}
