import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.Closeable;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.SchemaParser;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.Transaction;
import org.apache.iceberg.UpdateSchema;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.expressions.Literal;
import org.apache.iceberg.types.Type;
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
      TableIdentifier name = TableIdentifier.parse(request.get("table").asText());
      Table table = catalog.loadTable(name);
      Reader reader = new Reader(table, request.path("snapshot"), request.path("where"));
      switch (request.get("action").asText()) {
        case "read":
          return reader.rows(request.path("lineage").asBoolean());
        case "plan":
          return reader.tasks().stream().map(task -> task.file().location()).toList();
        case "partitions":
          return reader.partitions();
        case "pages":
          return Pages.of(request.get("path").asText());
        case "would expire":
          return wouldExpire(table, request.get("path").asText());
        case "replace":
          Transaction replace = catalog.buildTable(name, table.schema()).replaceTransaction();
          new Writer(replace.table(), reader).append(request);
          replace.commitTransaction();
          return null;
        default:
          change(table, new Writer(table, reader), request);
          return null;
      }
    }
  }

  /** The snapshots that an expiry with no arguments would take from that metadata file. */
  private static List<Long> wouldExpire(Table table, String path) {
    Table pinned = new BaseTable(new StaticTableOperations(path, table.io()), table.name());
    return pinned.expireSnapshots().apply().stream().map(Snapshot::snapshotId).toList();
  }

  /** `value` is a type as the metadata spells it. The defaults are text or whole numbers. */
  private static void addColumn(UpdateSchema update, String name, JsonNode request) {
    String field = "{\"id\": 0, \"name\": \"it\", \"required\": false, \"type\": %s}";
    String schema = "{\"type\": \"struct\", \"fields\": [" + field + "]}";
    Type type = SchemaParser.fromJson(schema.formatted(request.get("value"))).findType("it");
    String parent = request.path("parent").textValue();
    Literal<?> initial = literal(request.path("initial_default"));
    if (request.path("required").asBoolean()) {
      update.addRequiredColumn(parent, name, type, null, initial);
    } else {
      update.addColumn(parent, name, type, null, initial);
    }
    if (request.has("write_default")) {
      update.updateColumnDefault(name, literal(request.get("write_default")));
    }
    update.commit();
  }

  private static Literal<?> literal(JsonNode value) {
    if (value.isIntegralNumber()) {
      return Literal.of(value.asLong());
    }
    return value.isTextual() ? Literal.of(value.asText()) : null;
  }

  private static void change(Table table, Writer writer, JsonNode request) throws IOException {
    String name = request.path("name").asText();
    String value = request.path("value").asText();
    long snapshot = request.path("snapshot").asLong();
    switch (request.get("action").asText()) {
      case "append" -> writer.append(request);
      case "delete" -> writer.deleteByPosition();
      case "delete by equality" -> writer.deleteByEquality(request.get("where"));
      case "compact" -> writer.compact();
      case "rewrite deletes" -> writer.rewriteDeletes();
      case "rewrite manifests" -> table.rewriteManifests().clusterBy(file -> "all").commit();
      case "expire" -> table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).commit();
      case "roll back" -> table.manageSnapshots().rollbackTo(snapshot).commit();
      case "publish" -> table.manageSnapshots().cherrypick(snapshot).commit();
      case "tag" -> table.manageSnapshots().createTag(name, snapshot).commit();
      case "branch" -> table.manageSnapshots().createBranch(name, snapshot).commit();
      case "set" -> table.updateProperties().set(name, value).commit();
      case "add column" -> addColumn(table.updateSchema(), name, request);
      case "rename column" -> table.updateSchema().renameColumn(name, value).commit();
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
