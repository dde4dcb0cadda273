import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.stream.Collectors;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Runs the body of each request as Spark SQL, and answers with JSON Lines. */
public final class Session {
  public static void main(String[] args) throws IOException {
    SparkSession spark = SparkSession.builder().getOrCreate();
    spark.sparkContext().setLogLevel("WARN");
    InetSocketAddress address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0]));
    HttpServer server = HttpServer.create(address, 0);
    server.createContext("/", exchange -> serve(spark, exchange));
    server.start();
  }

  private static void serve(SparkSession spark, HttpExchange exchange) throws IOException {
    String sql = new String(exchange.getRequestBody().readAllBytes(), UTF_8);
    int status = 200;
    String answer;
    try {
      answer =
          spark.sql(sql).collectAsList().stream().map(Row::json).collect(Collectors.joining("\n"));
    } catch (Exception | LinkageError e) {
      e.printStackTrace();
      status = 500;
      answer = e + (e.getCause() == null ? "" : ": " + e.getCause());
    }
    try (exchange) {
      exchange.sendResponseHeaders(status, 0);
      exchange.getResponseBody().write(answer.getBytes(UTF_8));
    }
  }
}
