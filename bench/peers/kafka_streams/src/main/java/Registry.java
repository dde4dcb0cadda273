import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.URLConnection;
import java.util.Map;
import org.apache.avro.Schema;

/** The two calls to a schema registry that the join needs. */
final class Registry {
  /** A schema and its id. */
  record Entry(int id, Schema schema) {}

  private static final ObjectMapper JSON = new ObjectMapper();

  private final String url;

  Registry(String url) {
    this.url = url;
  }

  Entry latest(String topic) {
    JsonNode found = call("/subjects/" + topic + "-value/versions/latest", null);
    Schema schema = new Schema.Parser().parse(found.get("schema").asText());
    return new Entry(found.get("id").asInt(), schema);
  }

  Entry register(String topic, Schema schema) {
    Map<String, String> body = Map.of("schema", schema.toString());
    return new Entry(call("/subjects/" + topic + "-value/versions", body).get("id").asInt(), schema);
  }

  private JsonNode call(String path, Object body) {
    try {
      URLConnection connection = URI.create(url + path).toURL().openConnection();
      if (body != null) {
        connection.setDoOutput(true);
        connection.setRequestProperty("Content-Type", "application/vnd.schemaregistry.v1+json");
        try (OutputStream request = connection.getOutputStream()) {
          JSON.writeValue(request, body);
        }
      }
      try (InputStream response = connection.getInputStream()) {
        return JSON.readTree(response);
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
