import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.io.LocalInputFile;

/** The data pages of a Parquet file on local disk, which pyarrow and DuckDB do not list. */
final class Pages {
  static List<Map<String, Object>> of(String path) throws IOException {
    List<Map<String, Object>> pages = new ArrayList<>();
    try (var file = ParquetFileReader.open(new LocalInputFile(Path.of(path)))) {
      for (var group : file.getRowGroups()) {
        for (var column : group.getColumns()) {
          var index = file.readOffsetIndex(column);
          for (int page = 0; page < index.getPageCount(); page++) {
            long last = index.getLastRowIndex(page, group.getRowCount());
            pages.add(
                Map.of(
                    "column", column.getPath().toDotString(),
                    "rows", last + 1 - index.getFirstRowIndex(page),
                    "bytes", index.getCompressedPageSize(page)));
          }
        }
      }
    }
    return pages;
  }
}
