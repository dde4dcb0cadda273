"""The file join in DuckDB. Arguments: ORDERS CUSTOMERS OUTPUT, all JSON Lines or all Parquet."""

import sys

import duckdb

# Amounts and times pass through as JSON's own types, which spares DuckDB two conversions.
ORDERS = """{id: 'BIGINT', customer_id: 'BIGINT', product_id: 'INTEGER', amount: 'DOUBLE',
    status: 'VARCHAR', note: 'VARCHAR', created_at: 'VARCHAR'}"""
CUSTOMERS = "{id: 'BIGINT', name: 'VARCHAR', tier: 'VARCHAR'}"


def main(orders: str, customers: str, output: str) -> None:
    if output.endswith(".jsonl"):
        left = f"read_ndjson($orders, columns = {ORDERS})"
        right = f"read_ndjson($customers, columns = {CUSTOMERS})"
        options = "FORMAT json"
    else:
        left, right = "read_parquet($orders)", "read_parquet($customers)"
        options = "FORMAT parquet, COMPRESSION zstd"
    with duckdb.connect(config={"preserve_insertion_order": False}) as db:
        db.execute(
            f"""COPY (
                SELECT o.*, c.name AS "customers.name", c.tier AS "customers.tier"
                FROM {left} o LEFT JOIN {right} c ON o.customer_id = c.id
            ) TO $output ({options})""",
            {"orders": orders, "customers": customers, "output": output},
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
