import java.io.File;
import org.apache.iceberg.Files;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.io.PositionOutputStream;
import org.apache.iceberg.io.SeekableInputStream;

/** Local disk, for which Iceberg itself would need Hadoop's file system. */
public final class LocalFileIO implements FileIO {
  @Override
  public InputFile newInputFile(String location) {
    return new LocalFile(location);
  }

  @Override
  public OutputFile newOutputFile(String location) {
    return new LocalFile(location);
  }

  @Override
  public void deleteFile(String location) {
    new LocalFile(location).file().delete();
  }

  /** Unlike those of `Files`, it keeps its location as it was spelled, which commits compare. */
  private record LocalFile(String location) implements InputFile, OutputFile {
    File file() {
      return new File(location.replaceFirst("^file:(//)?", ""));
    }

    @Override
    public long getLength() {
      return file().length();
    }

    @Override
    public boolean exists() {
      return file().exists();
    }

    @Override
    public SeekableInputStream newStream() {
      return Files.localInput(file()).newStream();
    }

    @Override
    public PositionOutputStream create() {
      return Files.localOutput(file()).create();
    }

    @Override
    public PositionOutputStream createOrOverwrite() {
      return Files.localOutput(file()).createOrOverwrite();
    }

    @Override
    public InputFile toInputFile() {
      return this;
    }
  }
}
