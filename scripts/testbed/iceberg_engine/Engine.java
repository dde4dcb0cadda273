import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.Closeable;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.types.Types;

/**
 * Iceberg's Java library as a reader and as a second engine. Each request is a JSON object with the
 * properties of a `catalog`, a `table`, an `action` and that action's arguments.
 */
public final class Engine {
  private static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) throws IOException {
    InetSocketAddress address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0]));
    HttpServer server = HttpServer.create(address, 0);
    server.createContext("/", Engine::serve);
    server.start();
  }

  private static void serve(HttpExchange exchange) throws IOException {
    int status = 200;
    Object answer;
    try {
      answer = answer(JSON.readTree(exchange.getRequestBody()));
    } catch (Exception | LinkageError e) {
      e.printStackTrace();
      status = 500;
      answer = e + (e.getCause() == null ? "" : ": " + e.getCause());
    }
    try (exchange) {
      byte[] body = JSON.writeValueAsBytes(answer);
      exchange.sendResponseHeaders(status, body.length);
      exchange.getResponseBody().write(body);
    }
  }

  private static Object answer(JsonNode request) throws IOException {
    Map<String, String> properties =
        JSON.convertValue(request.get("catalog"), new TypeReference<>() {});
    Catalog catalog = CatalogUtil.buildIcebergCatalog("tenon", properties, null);
    try (Closeable closing = (Closeable) catalog) {
      Table table = catalog.loadTable(TableIdentifier.parse(request.get("table").asText()));
      Reader reader = new Reader(table, request.path("snapshot"), request.path("where"));
      switch (request.get("action").asText()) {
        case "read":
          return reader.rows(request.path("lineage").asBoolean());
        case "plan":
          return reader.tasks().stream().map(task -> task.file().location()).toList();
        case "partitions":
          return reader.partitions();
        default:
          change(table, new Writer(table, reader), request);
          return null;
      }
    }
  }

  private static void change(Table table, Writer writer, JsonNode request) throws IOException {
    String name = request.path("name").asText();
    String value = request.path("value").asText();
    long snapshot = request.path("snapshot").asLong();
    switch (request.get("action").asText()) {
      case "append" ->
          writer.append(
              request.get("rows"), FileFormat.fromString(request.path("format").asText("parquet")));
      case "delete" -> writer.deleteByPosition();
      case "delete by equality" -> writer.deleteByEquality(request.get("where"));
      case "compact" -> writer.compact();
      case "rewrite deletes" -> writer.rewriteDeletes();
      case "rewrite manifests" -> table.rewriteManifests().clusterBy(file -> "all").commit();
      case "expire" -> table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).commit();
      case "roll back" -> table.manageSnapshots().rollbackTo(snapshot).commit();
      case "tag" -> table.manageSnapshots().createTag(name, snapshot).commit();
      case "branch" -> table.manageSnapshots().createBranch(name, snapshot).commit();
      case "set" -> table.updateProperties().set(name, value).commit();
      case "add column" -> table.updateSchema().addColumn(name, Types.fromTypeName(value)).commit();
      case "drop column" -> table.updateSchema().deleteColumn(name).commit();
      case "widen column" ->
          table.updateSchema().updateColumn(name, Types.fromPrimitiveString(value)).commit();
      case "move column first" -> table.updateSchema().moveFirst(name).commit();
      case "partition" -> table.updateSpec().addField(Expressions.ref(name)).commit();
      case "unpartition" -> table.updateSpec().removeField(Expressions.ref(name)).commit();
      default -> throw new IllegalArgumentException("Unknown action " + request.get("action"));
    }
  }
}
