import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.cfg.JsonNodeFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.kafka.streams.kstream.ValueJoiner;

/** Makes one object with the members of both. The order wins a clash. A miss is never parsed. */
final class JsonJoiner implements ValueJoiner<byte[], byte[], byte[]> {
  // Amounts keep their digits, as they do in Tenon.
  private static final ObjectMapper JSON =
      JsonMapper.builder()
          .enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS)
          .disable(JsonNodeFeature.STRIP_TRAILING_BIGDECIMAL_ZEROES)
          .build();

  @Override
  public byte[] apply(byte[] order, byte[] customer) {
    if (customer == null) {
      return order;
    }
    try {
      ObjectNode merged = (ObjectNode) JSON.readTree(customer);
      merged.setAll((ObjectNode) JSON.readTree(order));
      return JSON.writeValueAsBytes(merged);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
