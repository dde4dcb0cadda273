import java.io.IOException;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.Schema;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.BaseTaskWriter;
import org.apache.iceberg.io.OutputFileFactory;

/** The files of one commit, for a table whose key is its first column, {@code id}. */
final class DeltaWriter extends BaseTaskWriter<Record> {
  private final Record key;
  private final RollingFileWriter appends;
  private final Changes changes;

  DeltaWriter(Table table) {
    this(table, table.schema().select("id"));
  }

  private DeltaWriter(Table table, Schema keySchema) {
    super(
        table.spec(),
        FileFormat.PARQUET,
        new GenericFileWriterFactory.Builder(table)
            .equalityDeleteRowSchema(keySchema)
            .equalityFieldIds(new int[] {keySchema.columns().get(0).fieldId()})
            .build(),
        OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PARQUET).build(),
        table.io(),
        TableProperties.WRITE_TARGET_FILE_SIZE_BYTES_DEFAULT);
    key = GenericRecord.create(keySchema);
    appends = new RollingFileWriter(null);
    changes = new Changes(table.schema(), keySchema);
  }

  /** Appends with no record of the key, so only a later commit can replace the row. */
  @Override
  public void write(Record row) throws IOException {
    appends.write(row);
  }

  /** Inserts delete their key too, so that a replay doubles no row. */
  void upsert(Record row) throws IOException {
    delete(row.get(0, Long.class));
    changes.write(row);
  }

  void delete(Long id) throws IOException {
    key.set(0, id);
    changes.deleteKey(key);
  }

  @Override
  public void close() throws IOException {
    appends.close();
    changes.close();
    super.close();
  }

  private final class Changes extends BaseEqualityDeltaWriter {
    Changes(Schema schema, Schema keySchema) {
      super(null, schema, keySchema);
    }

    @Override
    protected StructLike asStructLike(Record row) {
      return row;
    }

    @Override
    protected StructLike asStructLikeKey(Record row) {
      return row;
    }
  }
}
