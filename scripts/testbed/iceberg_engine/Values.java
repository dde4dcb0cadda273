import com.fasterxml.jackson.databind.JsonNode;
import java.nio.ByteBuffer;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.SingleValueParser;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.variants.Variant;
import org.apache.iceberg.variants.Variants;

/** Converts between JSON and the values of generic records. Bytes are in hexadecimal. */
final class Values {
  /** Fields that `json` lacks are null. */
  static Record record(Types.StructType struct, JsonNode json) {
    Record record = GenericRecord.create(struct);
    for (Types.NestedField field : struct.fields()) {
      record.setField(field.name(), value(field.type(), json.get(field.name())));
    }
    return record;
  }

  private static Object value(Type type, JsonNode json) {
    if (json == null || json.isNull()) {
      return null;
    }
    return switch (type.typeId()) {
      case STRUCT -> record(type.asStructType(), json);
      case LIST -> {
        List<Object> list = new ArrayList<>();
        json.forEach(element -> list.add(value(type.asListType().elementType(), element)));
        yield list;
      }
      case MAP -> {
        Map<String, Object> map = new LinkedHashMap<>();
        Type values = type.asMapType().valueType();
        json.properties().forEach(each -> map.put(each.getKey(), value(values, each.getValue())));
        yield map;
      }
      case FIXED -> HexFormat.of().parseHex(json.asText());
      case GEOMETRY, GEOGRAPHY -> ByteBuffer.wrap(HexFormat.of().parseHex(json.asText()));
      case TIMESTAMP_NANO ->
          ((Types.TimestampNanoType) type).shouldAdjustToUTC()
              ? OffsetDateTime.parse(json.asText())
              : LocalDateTime.parse(json.asText());
      case VARIANT -> Variant.of(Variants.emptyMetadata(), Variants.of(json.asText()));
      default -> SingleValueParser.fromJson(type, json);
    };
  }

  /** A single value becomes text, and a map with nested keys a list of pairs. */
  static Object json(Object value) {
    if (value instanceof Record record) {
      Map<String, Object> fields = new LinkedHashMap<>();
      record.struct().fields().forEach(f -> fields.put(f.name(), json(record.getField(f.name()))));
      return fields;
    }
    if (value instanceof List<?> list) {
      return list.stream().map(Values::json).toList();
    }
    if (value instanceof Map<?, ?> map) {
      Map<Object, Object> entries = new LinkedHashMap<>();
      map.forEach((key, each) -> entries.put(json(key), json(each)));
      if (entries.keySet().stream().allMatch(String.class::isInstance)) {
        return entries;
      }
      return entries.entrySet().stream().map(e -> Arrays.asList(e.getKey(), e.getValue())).toList();
    }
    if (value instanceof Variant variant) {
      return json(variant.value().asPrimitive().get());
    }
    if (value instanceof ByteBuffer bytes) {
      return json(ByteBuffers.toByteArray(bytes));
    }
    if (value instanceof byte[] bytes) {
      return HexFormat.of().formatHex(bytes);
    }
    if (value instanceof Float single) {
      return String.valueOf(single.doubleValue());
    }
    return value == null ? null : value.toString();
  }
}
