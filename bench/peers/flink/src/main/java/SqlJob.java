import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Runs a script that ends in an INSERT, in this JVM, until the sources have emitted ROWS. It then
 * stops with a savepoint, which commits the sink. It resumes from the last such savepoint in STATE.
 * Arguments: SCRIPT STATE ROWS [OPTION=VALUE]...
 */
public final class SqlJob {
  private static final long POLL_MILLIS = 100;
  private static final long STALL_SECONDS = 600;
  private static final long STARTED = System.nanoTime();

  public static void main(String[] args) {
    try {
      run(Path.of(args[0]), Path.of(args[1]), Long.parseLong(args[2]), options(args));
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private static Configuration options(String[] args) {
    Configuration options = new Configuration();
    options.setString("metrics.reporter.rows.factory.class", SourceRows.class.getName());
    for (String option : Arrays.copyOfRange(args, 3, args.length)) {
      String[] parts = option.split("=", 2);
      options.setString(parts[0], parts[1]);
    }
    return options;
  }

  private static void run(Path script, Path state, long rows, Configuration options)
      throws Exception {
    Path latest = state.resolve("latest");
    if (Files.exists(latest)) {
      options.setString("execution.state-recovery.path", Files.readString(latest));
    }
    TableEnvironment tables = TableEnvironment.create(options);
    TableResult last = null;
    for (String statement : Files.readString(script).split(";\n")) {
      last = tables.executeSql(statement);
    }
    JobClient job = last.getJobClient().orElseThrow();
    awaitRows(job, rows);
    note("the sources have emitted every row");
    var stopped = job.stopWithSavepoint(false, "file:" + state, SavepointFormatType.NATIVE);
    Files.writeString(latest, stopped.get());
    note("stopped");
  }

  private static void awaitRows(JobClient job, long rows) throws Exception {
    var ended = job.getJobExecutionResult();
    long seen = 0;
    long seenAt = System.nanoTime();
    while (seen < rows) {
      Thread.sleep(POLL_MILLIS);
      if (ended.isDone()) {
        throw new IllegalStateException("the job ended early: " + ended.get());
      }
      long total = SourceRows.total();
      if (total > seen) {
        if (total * 10 / rows > seen * 10 / rows || seen == 0) {
          note(total + " rows");
        }
        seen = total;
        seenAt = System.nanoTime();
      } else if (TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - seenAt) > STALL_SECONDS) {
        throw new TimeoutException("the sources stalled at " + seen + " of " + rows + " rows");
      }
    }
  }

  private static void note(String event) {
    System.err.printf("%.1f s: %s%n", (System.nanoTime() - STARTED) / 1e9, event);
  }
}
