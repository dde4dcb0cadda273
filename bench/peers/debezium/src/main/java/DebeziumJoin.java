import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.DebeziumEngine.RecordCommitter;
import io.debezium.engine.RecordChangeEvent;
import io.debezium.engine.format.ChangeEventFormat;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * The database join with Debezium's engine. Arguments: PROPERTY=VALUE..., the settings of Debezium
 * and these:
 *
 * <ul>
 *   <li>{@code join.customers.url}: the JDBC address of the database that holds the customers
 *   <li>{@code join.warehouse}: the folder of the catalog
 *   <li>{@code join.commit.interval.ms}: the time between commits of logged changes
 *   <li>{@code join.events}: the number of events after which it commits and exits
 * </ul>
 *
 * <p>Delivery is at least once: offsets are stored after the commit that holds their rows.
 */
public final class DebeziumJoin
    implements DebeziumEngine.ChangeConsumer<RecordChangeEvent<SourceRecord>> {
  private final CompletableFuture<Void> finished = new CompletableFuture<>();
  private final CompletableFuture<Customers> customers;
  private final CompletableFuture<OrdersTable> table;
  private final Duration commitInterval;
  private long remaining;
  private Instant lastCommit = Instant.now();

  private DebeziumJoin(Properties settings) {
    // Both get ready while the engine starts.
    customers = CompletableFuture.supplyAsync(() -> Customers.load(settings));
    table =
        CompletableFuture.supplyAsync(
            () -> new OrdersTable(settings.getProperty("join.warehouse")));
    commitInterval =
        Duration.ofMillis(Long.parseLong(settings.getProperty("join.commit.interval.ms")));
    remaining = Long.parseLong(settings.getProperty("join.events"));
  }

  public static void main(String[] args) throws IOException {
    Properties settings = new Properties();
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      settings.setProperty(pair[0], pair[1]);
    }
    // The engine's threads would keep a failed process alive.
    Thread.currentThread().setUncaughtExceptionHandler(DebeziumJoin::fail);
    DebeziumJoin join = new DebeziumJoin(settings);
    try (var engine =
        DebeziumEngine.create(ChangeEventFormat.of(Connect.class))
            .using(settings)
            .using(join::engineEnded)
            .notifying(join)
            .build()) {
      new Thread(engine, "engine").start();
      join.finished.join();
    }
    System.exit(0);
  }

  private static void fail(Thread thread, Throwable error) {
    error.printStackTrace();
    System.exit(1);
  }

  private void engineEnded(boolean success, String message, Throwable error) {
    finished.completeExceptionally(new IllegalStateException(message, error));
  }

  @Override
  public void handleBatch(
      List<RecordChangeEvent<SourceRecord>> events,
      RecordCommitter<RecordChangeEvent<SourceRecord>> committer)
      throws InterruptedException {
    if (events.isEmpty()) {
      return;
    }
    try {
      boolean isCopying = false;
      for (var event : events) {
        isCopying = apply((Struct) event.record().value());
      }
      remaining -= events.size();
      // An interrupted snapshot starts again, so none of it is committed before its end.
      boolean isDue = !isCopying && Instant.now().isAfter(lastCommit.plus(commitInterval));
      if (isDue || remaining <= 0) {
        table.join().commit();
        committer.markProcessed(events.get(events.size() - 1));
        committer.markBatchFinished();
        lastCommit = Instant.now();
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    if (remaining <= 0) {
      finished.complete(null);
    }
  }

  /** Returns whether the change is a row of the snapshot. */
  private boolean apply(Struct change) throws IOException {
    String operation = change.getString("op");
    if (operation.equals("d")) {
      table.join().delete(change.getStruct("before").getInt64("id"));
      return false;
    }
    Struct order = change.getStruct("after");
    Customers.Customer customer = customers.join().find(order.getInt64("customer_id"));
    if (operation.equals("r")) {
      table.join().append(order, customer);
      return true;
    }
    table.join().upsert(order, customer);
    return false;
  }
}
