import java.io.IOException;
import java.util.Map;
import org.apache.iceberg.Files;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.encryption.EncryptedFiles;

/**
 * Copies the live rows, as Iceberg's own reader finds them, to one Parquet file for the check.
 * Arguments: WAREHOUSE FILE.
 */
public final class Export {
  public static void main(String[] args) throws IOException {
    Table table = OrdersTable.open(args[0]);
    var file = EncryptedFiles.plainAsEncryptedOutput(Files.localOutput(args[1]));
    var writers =
        new GenericFileWriterFactory.Builder(table)
            .writerProperties(Map.of(TableProperties.PARQUET_COMPRESSION, "uncompressed"))
            .build();
    try (var rows = IcebergGenerics.read(table).build();
        var writer = writers.newDataWriter(file, table.spec(), null)) {
      writer.write(rows);
    }
  }
}
