import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SingleValueParser;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableScan;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.types.TypeUtil;

/** The rows of one snapshot whose columns have the values in `where`. */
final class Reader {
  private static final Schema PLACE =
      new Schema(MetadataColumns.FILE_PATH, MetadataColumns.ROW_POSITION);

  private final Table table;
  private final JsonNode snapshot;
  private Expression filter = Expressions.alwaysTrue();

  Reader(Table table, JsonNode snapshot, JsonNode where) {
    this.table = table;
    this.snapshot = snapshot;
    for (Map.Entry<String, JsonNode> entry : where.properties()) {
      filter = Expressions.and(filter, equal(entry.getKey(), entry.getValue()));
    }
  }

  private Expression equal(String column, JsonNode value) {
    if (value.isNull()) {
      return Expressions.isNull(column);
    }
    if (value.asText().equals("NaN")) {
      return Expressions.isNaN(column);
    }
    return Expressions.equal(
        column, SingleValueParser.fromJson(table.schema().findType(column), value));
  }

  long snapshotId() {
    return snapshot.isNumber() ? snapshot.asLong() : table.currentSnapshot().snapshotId();
  }

  List<FileScanTask> tasks() throws IOException {
    TableScan scan = table.newScan().filter(filter);
    return all((snapshot.isNumber() ? scan.useSnapshot(snapshotId()) : scan).planFiles());
  }

  Map<String, FileScanTask> tasksByFile() throws IOException {
    Map<String, FileScanTask> tasks = new HashMap<>();
    tasks().forEach(task -> tasks.put(task.file().location(), task));
    return tasks;
  }

  List<Record> records(Schema schema) throws IOException {
    IcebergGenerics.ScanBuilder scan = IcebergGenerics.read(table).project(schema).where(filter);
    return all((snapshot.isNumber() ? scan.useSnapshot(snapshotId()) : scan).build());
  }

  /** With `_file` and `_pos`. */
  List<Record> placedRecords() throws IOException {
    return records(TypeUtil.join(table.schema(), PLACE));
  }

  /** The names and types of the columns, and the values. */
  Map<String, Object> rows(boolean lineage) throws IOException {
    Schema schema = lineage ? MetadataColumns.schemaWithRowLineage(table.schema()) : table.schema();
    List<List<Object>> rows = new ArrayList<>();
    for (Record record : records(schema)) {
      rows.add(schema.columns().stream().map(c -> Values.json(record.getField(c.name()))).toList());
    }
    return Map.of(
        "columns",
        schema.columns().stream().map(c -> List.of(c.name(), c.type().toString())).toList(),
        "rows",
        rows);
  }

  /** For each row, the partition of its file and the one that Iceberg's transforms give it. */
  List<List<String>> partitions() throws IOException {
    Map<String, FileScanTask> tasks = tasksByFile();
    InternalRecordWrapper internal = new InternalRecordWrapper(table.schema().asStruct());
    List<List<String>> pairs = new ArrayList<>();
    for (Record record : placedRecords()) {
      FileScanTask task = tasks.get(record.getField("_file").toString());
      PartitionSpec spec = task.spec();
      PartitionKey key = new PartitionKey(spec, table.schema());
      key.partition(internal.wrap(record));
      pairs.add(List.of(spec.partitionToPath(task.partition()), spec.partitionToPath(key)));
    }
    return pairs;
  }

  private static <T> List<T> all(CloseableIterable<T> items) throws IOException {
    try (items) {
      List<T> list = new ArrayList<>();
      items.forEach(list::add);
      return list;
    }
  }
}
