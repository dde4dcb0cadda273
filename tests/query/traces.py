"""Everything that someone with access to a warehouse or a topic could read there."""

import gzip
from pathlib import Path

import fastavro
import pyarrow.parquet

from kafka.cluster import Topic


def _decoded(path: Path) -> object:
    if path.suffix == ".parquet":
        file = pyarrow.parquet.ParquetFile(path)
        return file.read().to_pylist(), file.metadata.to_dict(), file.metadata.metadata
    if path.suffix == ".avro":
        with path.open("rb") as stream:
            reader = fastavro.reader(stream)
            return reader.metadata, list(reader)
    content = path.read_bytes()
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else None


def in_files(folder: Path) -> dict[str, str]:
    """By file, of any snapshot: its name, its bytes, and its rows and statistics decoded."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    names = {str(path.relative_to(folder)): path for path in paths}
    return {name: repr((name, path.read_bytes(), _decoded(path))) for name, path in names.items()}


def in_topics(*topics: Topic) -> dict[str, str]:
    """By message: its key, its value and its headers."""
    messages = ((topic, message) for topic in topics for message in topic.read())
    return {topic.place(each.partition, each.offset): repr(each) for topic, each in messages}


def holding(traces: dict[str, str], text: str) -> list[str]:
    return [place for place, content in traces.items() if text in content]
