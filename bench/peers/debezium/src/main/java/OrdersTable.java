import static org.apache.iceberg.types.Types.NestedField.optional;
import static org.apache.iceberg.types.Types.NestedField.required;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogProperties;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.WriteResult;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.DateTimeUtil;
import org.apache.kafka.connect.data.Struct;

/** The joined orders, in a JDBC catalog on SQLite. */
final class OrdersTable {
  private static final TableIdentifier NAME = TableIdentifier.of("bronze", "debezium");
  private static final Schema SCHEMA =
      new Schema(
          List.of(
              required(1, "id", Types.LongType.get()),
              required(2, "customer_id", Types.LongType.get()),
              required(3, "product_id", Types.IntegerType.get()),
              required(4, "amount", Types.DecimalType.of(12, 2)),
              required(5, "status", Types.StringType.get()),
              optional(6, "note", Types.StringType.get()),
              required(7, "created_at", Types.TimestampType.withoutZone()),
              optional(8, "customers.name", Types.StringType.get()),
              optional(9, "customers.tier", Types.StringType.get())),
          Set.of(1));

  private final Table table;
  private final Record row = GenericRecord.create(SCHEMA);
  private DeltaWriter writer;

  OrdersTable(String warehouse) {
    table = open(warehouse);
    writer = new DeltaWriter(table);
  }

  static Table open(String warehouse) {
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.setConf(new Configuration());
    catalog.initialize(
        "tenon",
        Map.ofEntries(
            Map.entry(CatalogProperties.URI, "jdbc:sqlite:" + warehouse + "/catalog.db"),
            Map.entry(CatalogProperties.WAREHOUSE_LOCATION, warehouse),
            Map.entry("jdbc.schema-version", "V1")));
    if (catalog.tableExists(NAME)) {
      return catalog.loadTable(NAME);
    }
    return catalog
        .buildTable(NAME, SCHEMA)
        .withProperty(TableProperties.PARQUET_COMPRESSION, "zstd")
        .create();
  }

  void append(Struct order, Customers.Customer customer) throws IOException {
    writer.write(joined(order, customer));
  }

  void upsert(Struct order, Customers.Customer customer) throws IOException {
    writer.upsert(joined(order, customer));
  }

  void delete(Long id) throws IOException {
    writer.delete(id);
  }

  void commit() throws IOException {
    WriteResult files = writer.complete();
    RowDelta delta = table.newRowDelta();
    Arrays.stream(files.dataFiles()).forEach(delta::addRows);
    Arrays.stream(files.deleteFiles()).forEach(delta::addDeletes);
    delta.commit();
    writer = new DeltaWriter(table);
  }

  private Record joined(Struct order, Customers.Customer customer) {
    row.set(0, order.get("id"));
    row.set(1, order.get("customer_id"));
    row.set(2, order.get("product_id"));
    row.set(3, order.get("amount"));
    row.set(4, order.get("status"));
    row.set(5, order.get("note"));
    row.set(6, DateTimeUtil.timestampFromMicros(order.getInt64("created_at")));
    row.set(7, customer.name());
    row.set(8, customer.tier());
    return row;
  }
}
