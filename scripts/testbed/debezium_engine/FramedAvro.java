import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import io.apicurio.registry.utils.converter.avro.AvroDataConfig;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.URLConnection;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.storage.Converter;

/**
 * Stands in for Confluent's AvroConverter, which is not on Maven Central. Apicurio's fork of its
 * AvroData chooses the schemas and values; this class only registers them and adds the prefix.
 */
final class FramedAvro implements Converter {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final String registry;
  private final AvroData data = new AvroData(new AvroDataConfig(Map.of()));
  private final Map<Map.Entry<String, Schema>, Integer> ids = new HashMap<>();
  private String suffix;

  FramedAvro(String registry) {
    this.registry = registry;
  }

  @Override
  public void configure(Map<String, ?> settings, boolean isKey) {
    suffix = isKey ? "-key" : "-value";
  }

  @Override
  public byte[] fromConnectData(String topic, Schema schema, Object value) {
    if (value == null) {
      return null;
    }
    var avro = data.fromConnectSchema(schema);
    var bytes = new ByteArrayOutputStream();
    try (var out = new DataOutputStream(bytes)) {
      out.writeByte(0);
      out.writeInt(ids.computeIfAbsent(Map.entry(topic, schema), key -> register(topic, avro)));
      var encoder = EncoderFactory.get().directBinaryEncoder(out, null);
      new GenericDatumWriter<>(avro).write(data.fromConnectData(schema, value), encoder);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return bytes.toByteArray();
  }

  private int register(String topic, org.apache.avro.Schema schema) {
    try {
      URI versions = URI.create(registry + "/subjects/" + topic + suffix + "/versions");
      URLConnection request = versions.toURL().openConnection();
      request.setRequestProperty("Content-Type", "application/vnd.schemaregistry.v1+json");
      request.setDoOutput(true);
      JSON.writeValue(request.getOutputStream(), Map.of("schema", schema.toString()));
      return JSON.readTree(request.getInputStream()).get("id").asInt();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public SchemaAndValue toConnectData(String topic, byte[] value) {
    throw new UnsupportedOperationException();
  }
}
