import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.annotation.JsonAutoDetect;
import com.fasterxml.jackson.annotation.PropertyAccessor;
import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import org.apache.iceberg.aws.s3.S3FileIO;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.AlreadyExistsException;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.exceptions.NamespaceNotEmptyException;
import org.apache.iceberg.exceptions.NoSuchNamespaceException;
import org.apache.iceberg.exceptions.NoSuchTableException;
import org.apache.iceberg.exceptions.NotAuthorizedException;
import org.apache.iceberg.exceptions.NotFoundException;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.CatalogHandlers;
import org.apache.iceberg.rest.RESTCatalogProperties.SnapshotMode;
import org.apache.iceberg.rest.RESTRequest;
import org.apache.iceberg.rest.RESTSerializers;
import org.apache.iceberg.rest.credentials.Credential;
import org.apache.iceberg.rest.requests.CreateNamespaceRequest;
import org.apache.iceberg.rest.requests.CreateTableRequest;
import org.apache.iceberg.rest.requests.UpdateTableRequest;
import org.apache.iceberg.rest.responses.ImmutableLoadCredentialsResponse;
import org.apache.iceberg.rest.responses.LoadTableResponse;

/**
 * HTTP routing around Iceberg's CatalogHandlers, which validate and apply every commit.
 * The arguments are the key=value settings that catalog.py lists.
 */
public final class CatalogServer {
  record Reply(int status, Object body) {}

  private final Map<String, String> settings;
  private final Map<String, String> vended = new HashMap<>();
  private final Tokens tokens;
  private final Leases leases;
  private final ObjectMapper json = new ObjectMapper();
  private final JdbcCatalog catalog;

  public static void main(String[] args) throws IOException {
    Map<String, String> settings = new HashMap<>();
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      settings.put(pair[0], pair[1]);
    }
    CatalogServer handler = new CatalogServer(settings);
    int port = Integer.parseInt(settings.get("port"));
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 0);
    server.createContext("/", handler::serve);
    server.setExecutor(Executors.newCachedThreadPool());
    server.start();
  }

  private CatalogServer(Map<String, String> settings) {
    this.settings = settings;
    tokens = new Tokens(settings);
    json.setVisibility(PropertyAccessor.FIELD, JsonAutoDetect.Visibility.ANY);
    json.configure(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES, false);
    json.setPropertyNamingStrategy(new PropertyNamingStrategies.KebabCaseStrategy());
    RESTSerializers.registerAll(json);

    Map<String, String> s3 = new HashMap<>(settings);
    s3.keySet().removeIf(key -> !key.startsWith("s3."));
    if (settings.containsKey("vend")) {
      vended.putAll(s3);
    }
    String seconds = settings.get("lease-seconds");
    leases = seconds == null ? null : new Leases(s3, Integer.parseInt(seconds));
    FileIO io = s3.isEmpty() ? new LocalFileIO() : s3FileIO(s3);
    catalog = new JdbcCatalog(properties -> io, null, true);
    catalog.initialize(
        "testbed",
        Map.of(
            "uri", "jdbc:sqlite:" + settings.get("database"),
            "warehouse", settings.get("location"),
            // SQLite has one writer at a time.
            "clients", "1",
            // Creating a table in a missing namespace fails, as it does in Polaris.
            "jdbc.strict-mode", "true",
            "jdbc.schema-version", "V1"));
  }

  private static FileIO s3FileIO(Map<String, String> s3) {
    Map<String, String> properties = new HashMap<>(s3);
    properties.put("client.region", s3.get("s3.region"));
    S3FileIO io = new S3FileIO();
    io.initialize(properties);
    return io;
  }

  private void serve(HttpExchange exchange) throws IOException {
    Reply reply;
    try {
      reply = route(exchange);
    } catch (Exception e) {
      reply = failure(e);
    }
    String method = exchange.getRequestMethod();
    System.out.println(method + " " + exchange.getRequestURI() + " " + reply.status());
    try (exchange) {
      if (reply.body() == null || method.equals("HEAD")) {
        exchange.sendResponseHeaders(reply.status(), -1);
        return;
      }
      byte[] body = json.writeValueAsBytes(reply.body());
      exchange.getResponseHeaders().set("Content-Type", "application/json");
      exchange.sendResponseHeaders(reply.status(), body.length);
      exchange.getResponseBody().write(body);
    }
  }

  private Reply route(HttpExchange exchange) throws IOException {
    String method = exchange.getRequestMethod();
    String root = settings.getOrDefault("base-path", "") + "/v1/";
    String path = below(root, exchange.getRequestURI().getRawPath());
    Map<String, String> query = form(exchange.getRequestURI().getRawQuery());
    if (settings.containsKey("client-id")) {
      if (method.equals("POST") && path.equals("oauth/tokens")) {
        String body = new String(exchange.getRequestBody().readAllBytes(), UTF_8);
        return tokens.issue(exchange, form(body));
      }
      tokens.authenticate(exchange);
    }
    if (method.equals("GET") && path.equals("config")) {
      return config(query.get("warehouse"));
    }
    if (settings.containsKey("prefix")) {
      path = below(settings.get("prefix") + "/", path);
    }

    // Every second segment is a name: namespaces/NAME/tables/NAME.
    String[] parts = path.split("/");
    Namespace namespace = Namespace.empty();
    TableIdentifier table = null;
    if (parts.length > 1) {
      namespace = Namespace.of(decode(parts[1]).split("\u001f"));
      parts[1] = "*";
    }
    if (parts.length > 3) {
      table = TableIdentifier.of(namespace, decode(parts[3]));
      parts[3] = "*";
    }
    switch (method + " " + String.join("/", parts)) {
      case "GET namespaces":
        return ok(CatalogHandlers.listNamespaces(catalog, namespace));
      case "POST namespaces":
        return ok(
            CatalogHandlers.createNamespace(catalog, read(exchange, CreateNamespaceRequest.class)));
      case "GET namespaces/*":
        return ok(CatalogHandlers.loadNamespace(catalog, namespace));
      case "HEAD namespaces/*":
        CatalogHandlers.namespaceExists(catalog, namespace);
        return new Reply(204, null);
      case "DELETE namespaces/*":
        CatalogHandlers.dropNamespace(catalog, namespace);
        return new Reply(204, null);
      case "GET namespaces/*/tables":
        return ok(CatalogHandlers.listTables(catalog, namespace));
      case "POST namespaces/*/tables":
        CreateTableRequest create = read(exchange, CreateTableRequest.class);
        return withStorage(
            exchange,
            create.stageCreate()
                ? CatalogHandlers.stageTableCreate(catalog, namespace, create)
                : CatalogHandlers.createTable(catalog, namespace, create));
      case "GET namespaces/*/tables/*":
        return withStorage(exchange, CatalogHandlers.loadTable(catalog, table, SnapshotMode.ALL));
      case "GET namespaces/*/tables/*/credentials":
        List<Credential> leased = lease(catalog.loadTable(table).location());
        return ok(ImmutableLoadCredentialsResponse.builder().credentials(leased).build());
      case "HEAD namespaces/*/tables/*":
        CatalogHandlers.tableExists(catalog, table);
        return new Reply(204, null);
      case "POST namespaces/*/tables/*":
        return ok(
            CatalogHandlers.updateTable(catalog, table, read(exchange, UpdateTableRequest.class)));
      case "DELETE namespaces/*/tables/*":
        CatalogHandlers.dropTable(catalog, table);
        return new Reply(204, null);
      case "POST namespaces/*/tables/*/metrics":
        return new Reply(204, null);
      default:
        throw new NotFoundException("No route for %s %s", method, path);
    }
  }

  private Reply config(String warehouse) {
    if (settings.containsKey("warehouse") && !settings.get("warehouse").equals(warehouse)) {
      throw new NotFoundException("Unable to find warehouse %s", warehouse);
    }
    Map<String, String> overrides =
        settings.containsKey("prefix") ? Map.of("prefix", settings.get("prefix")) : Map.of();
    return ok(Map.of("defaults", vended, "overrides", overrides));
  }

  private Reply withStorage(HttpExchange exchange, LoadTableResponse table) {
    String delegation = exchange.getRequestHeaders().getFirst("X-Iceberg-Access-Delegation");
    boolean asked = delegation != null && delegation.contains("vended-credentials");
    return ok(
        LoadTableResponse.builder()
            .withTableMetadata(table.tableMetadata())
            .addAllConfig(vended)
            .addAllCredentials(asked ? lease(table.tableMetadata().location()) : List.of())
            .build());
  }

  private List<Credential> lease(String location) {
    return leases == null ? List.of() : List.of(leases.grant(location));
  }

  private <T extends RESTRequest> T read(HttpExchange exchange, Class<T> type) throws IOException {
    T request = json.readValue(exchange.getRequestBody(), type);
    request.validate();
    return request;
  }

  private static Reply ok(Object body) {
    return new Reply(200, body);
  }

  private static Reply failure(Exception e) {
    int status = statusOf(e);
    if (status == 400 || status == 500) {
      e.printStackTrace();
    }
    String type = e.getClass().getSimpleName();
    String message = String.valueOf(e.getMessage());
    return new Reply(
        status, Map.of("error", Map.of("code", status, "type", type, "message", message)));
  }

  private static int statusOf(Exception e) {
    if (e instanceof IllegalArgumentException
        || e instanceof ValidationException
        || e instanceof JacksonException) {
      return 400;
    }
    if (e instanceof NotAuthorizedException) {
      return 401;
    }
    if (e instanceof NoSuchTableException
        || e instanceof NoSuchNamespaceException
        || e instanceof NotFoundException) {
      return 404;
    }
    if (e instanceof CommitFailedException
        || e instanceof AlreadyExistsException
        || e instanceof NamespaceNotEmptyException) {
      return 409;
    }
    return 500;
  }

  private static String below(String prefix, String path) {
    if (!path.startsWith(prefix)) {
      throw new NotFoundException("%s is not below %s", path, prefix);
    }
    return path.substring(prefix.length());
  }

  private static Map<String, String> form(String encoded) {
    Map<String, String> fields = new HashMap<>();
    for (String field : encoded == null ? new String[0] : encoded.split("&")) {
      String[] pair = field.split("=", 2);
      fields.put(decode(pair[0]), pair.length > 1 ? decode(pair[1]) : "");
    }
    return fields;
  }

  private static String decode(String text) {
    return URLDecoder.decode(text, UTF_8);
  }
}
