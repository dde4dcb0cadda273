import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.flink.api.common.functions.util.ListCollector;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.json.debezium.DebeziumJsonDeserializationSchema;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.DateType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.table.types.utils.TypeConversions;
import org.apache.iceberg.connect.transforms.DebeziumTransform;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;

/**
 * Gives messages to Flink's `debezium-json` format and to Iceberg's DebeziumTransform. The argument
 * is Flink's row type; the input is a JSON array of `[key, value]`. For each, the output has what
 * the two made of it.
 */
public final class Readers {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final LogicalType rowType;
  private final DebeziumJsonDeserializationSchema flink;
  private final JsonConverter converter = new JsonConverter();
  private final DebeziumTransform<SinkRecord> transform = new DebeziumTransform<>();

  private Readers(String type) throws Exception {
    rowType = LogicalTypeParser.parse(type, getClass().getClassLoader());
    boolean schemaInclude = false;
    boolean ignoreParseErrors = false;
    flink =
        new DebeziumJsonDeserializationSchema(
            TypeConversions.fromLogicalToDataType(rowType),
            List.of(),
            TypeInformation.of(RowData.class),
            schemaInclude,
            ignoreParseErrors,
            TimestampFormat.ISO_8601);
    flink.open(null);
    converter.configure(Map.of("schemas.enable", false), false);
    transform.configure(Map.of());
  }

  public static void main(String[] args) throws Exception {
    Readers readers = new Readers(args[0]);
    List<Object> answers = new ArrayList<>();
    for (JsonNode message : JSON.readTree(System.in)) {
      byte[] key = bytes(message.get(0));
      byte[] value = bytes(message.get(1));
      answers.add(
          Map.of(
              "flink", attempt(() -> readers.flink(value)),
              "iceberg", attempt(() -> readers.iceberg(key, value))));
    }
    JSON.writeValue(System.out, answers);
  }

  private static byte[] bytes(JsonNode text) {
    return text.isNull() ? null : text.asText().getBytes(StandardCharsets.UTF_8);
  }

  private static Object attempt(Callable<List<?>> reader) {
    try {
      return reader.call();
    } catch (Exception e) {
      return e + (e.getCause() == null ? "" : ": " + e.getCause());
    }
  }

  private List<?> flink(byte[] value) throws Exception {
    List<RowData> rows = new ArrayList<>();
    flink.deserialize(value, new ListCollector<>(rows));
    return rows.stream().map(this::cells).toList();
  }

  private List<String> cells(RowData row) {
    List<String> cells = new ArrayList<>(List.of(row.getRowKind().shortString()));
    for (int index = 0; index < row.getArity(); index++) {
      LogicalType type = rowType.getChildren().get(index);
      Object cell = RowData.createFieldGetter(type, index).getFieldOrNull(row);
      if (cell != null && type instanceof DateType) {
        cell = LocalDate.ofEpochDay((int) cell);
      }
      cells.add(cell == null ? null : cell.toString());
    }
    return cells;
  }

  private List<?> iceberg(byte[] key, byte[] value) {
    Object keyData = converter.toConnectData("", key).value();
    Object valueData = converter.toConnectData("", value).value();
    SinkRecord record = transform.apply(new SinkRecord("", 0, null, keyData, null, valueData, 0));
    // The connector ignores a record with no value.
    return record == null || record.value() == null ? List.of() : List.of(record.value());
  }
}
