import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.MetadataColumns;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.RewriteFiles;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableUtil;
import org.apache.iceberg.data.BaseDeleteLoader;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.DeleteGranularity;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.deletes.PositionDeleteIndex;
import org.apache.iceberg.io.DeleteWriteResult;
import org.apache.iceberg.io.FanoutDataWriter;
import org.apache.iceberg.io.FanoutPositionOnlyDeleteWriter;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.io.PartitioningDVWriter;
import org.apache.iceberg.io.PartitioningWriter;
import org.apache.iceberg.util.DeleteFileSet;

/** Changes to rows and files, committed as Spark commits them. `reader` chooses the rows. */
final class Writer {
  private static final long NO_LIMIT = Long.MAX_VALUE;

  private final Table table;
  private final Reader reader;
  private final boolean isFormat3;

  Writer(Table table, Reader reader) {
    this.table = table;
    this.reader = reader;
    isFormat3 = TableUtil.formatVersion(table) >= 3;
  }

  /** To `main`, or to a `branch`, or `staged` as for write-audit-publish. */
  void append(JsonNode request) throws IOException {
    FileFormat format = FileFormat.fromString(request.path("format").asText("parquet"));
    JsonNode rows = request.get("rows");
    List<Record> records = new ArrayList<>();
    rows.forEach(row -> records.add(Values.record(table.schema().asStruct(), row)));
    var append = table.newAppend().toBranch(request.path("branch").asText("main"));
    if (request.path("staged").asBoolean()) {
      append.stageOnly();
    }
    write(table.schema(), records, format).forEach(append::appendFile);
    append.commit();
  }

  /** Rewrites the files that may hold the chosen rows, so `where` must choose whole files. */
  void compact() throws IOException {
    Schema schema =
        isFormat3 ? MetadataColumns.schemaWithRowLineage(table.schema()) : table.schema();
    RewriteFiles rewrite = rewrite();
    rewrite.dataSequenceNumber(table.snapshot(reader.snapshotId()).sequenceNumber());
    reader.tasks().forEach(task -> rewrite.deleteFile(task.file()));
    write(schema, reader.records(schema), FileFormat.PARQUET).forEach(rewrite::addFile);
    rewrite.commit();
  }

  void deleteByPosition() throws IOException {
    Map<String, FileScanTask> tasks = reader.tasksByFile();
    var writer = deleteWriter(tasks);
    try (writer) {
      for (Record record : reader.placedRecords()) {
        FileScanTask task = tasks.get(record.getField("_file").toString());
        delete(writer, task, (Long) record.getField("_pos"));
      }
    }
    RowDelta delta = table.newRowDelta().validateFromSnapshot(reader.snapshotId());
    writer.result().deleteFiles().forEach(delta::addDeletes);
    writer.result().rewrittenDeleteFiles().forEach(delta::removeDeletes);
    delta.commit();
  }

  void rewriteDeletes() throws IOException {
    Map<String, FileScanTask> tasks = reader.tasksByFile();
    DeleteFileSet old = DeleteFileSet.create();
    var writer = deleteWriter(tasks);
    try (writer) {
      for (FileScanTask task : tasks.values()) {
        if (!task.deletes().isEmpty()) {
          old.addAll(task.deletes());
          deleted(task).forEach(position -> delete(writer, task, position));
        }
      }
    }
    long newest = old.stream().mapToLong(DeleteFile::dataSequenceNumber).max().orElseThrow();
    RewriteFiles rewrite = rewrite();
    old.forEach(rewrite::deleteFile);
    writer.result().deleteFiles().forEach(file -> rewrite.addFile(file, newest));
    rewrite.commit();
  }

  /** For a table without partitions. */
  void deleteByEquality(JsonNode key) throws IOException {
    Schema schema = table.schema().select(key.fieldNames().next());
    var writer =
        new GenericFileWriterFactory.Builder(table)
            .equalityDeleteRowSchema(schema)
            .equalityFieldIds(new int[] {schema.columns().get(0).fieldId()})
            .build()
            .newEqualityDeleteWriter(files(FileFormat.PARQUET).newOutputFile(), table.spec(), null);
    try (writer) {
      writer.write(Values.record(schema.asStruct(), key));
    }
    table.newRowDelta().addDeletes(writer.toDeleteFile()).commit();
  }

  private RewriteFiles rewrite() {
    return table.newRewrite().validateFromSnapshot(reader.snapshotId());
  }

  private List<DataFile> write(Schema schema, List<Record> records, FileFormat format)
      throws IOException {
    var factory =
        new GenericFileWriterFactory.Builder(table).dataSchema(schema).dataFileFormat(format);
    var writer = new FanoutDataWriter<>(factory.build(), files(format), table.io(), NO_LIMIT);
    InternalRecordWrapper internal = new InternalRecordWrapper(schema.asStruct());
    PartitionKey key = new PartitionKey(table.spec(), schema);
    try (writer) {
      for (Record record : records) {
        key.partition(internal.wrap(record));
        writer.write(record, table.spec(), key);
      }
    }
    return writer.result().dataFiles();
  }

  /** Under format 2, one delete file serves all data files of a partition, unlike Tenon's. */
  private PartitioningWriter<PositionDelete<Record>, DeleteWriteResult> deleteWriter(
      Map<String, FileScanTask> tasks) {
    if (isFormat3) {
      return new PartitioningDVWriter<>(
          files(FileFormat.PUFFIN), path -> deleted(tasks.get(path.toString())));
    }
    return new FanoutPositionOnlyDeleteWriter<>(
        new GenericFileWriterFactory.Builder(table).build(),
        files(FileFormat.PARQUET),
        table.io(),
        NO_LIMIT,
        DeleteGranularity.PARTITION);
  }

  private PositionDeleteIndex deleted(FileScanTask task) {
    if (task.deletes().isEmpty()) {
      return null;
    }
    return new BaseDeleteLoader(file -> table.io().newInputFile(file))
        .loadPositionDeletes(task.deletes(), task.file().location());
  }

  private static void delete(
      PartitioningWriter<PositionDelete<Record>, ?> writer, FileScanTask task, long position) {
    PositionDelete<Record> delete = PositionDelete.create();
    writer.write(delete.set(task.file().location(), position), task.spec(), task.partition());
  }

  private OutputFileFactory files(FileFormat format) {
    return OutputFileFactory.builderFor(table, 0, 0).format(format).build();
  }
}
