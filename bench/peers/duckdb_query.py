"""A query in DuckDB. Arguments: QUERY OUTPUT.parquet."""

import sys

import duckdb


def main(query: str, output: str) -> None:
    with duckdb.connect(config={"preserve_insertion_order": False}) as db:
        options = "FORMAT parquet, COMPRESSION zstd"
        db.execute(f"COPY ({query}) TO $output ({options})", {"output": output})


if __name__ == "__main__":
    main(*sys.argv[1:])
