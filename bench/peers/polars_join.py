"""The file join in Polars. Arguments: ORDERS CUSTOMERS OUTPUT, all JSON Lines or all Parquet."""

import sys

import polars as pl

# Amounts and times pass through as JSON's own types, which spares Polars two conversions.
ORDERS = pl.Schema(
    {
        "id": pl.Int64(),
        "customer_id": pl.Int64(),
        "product_id": pl.Int32(),
        "amount": pl.Float64(),
        "status": pl.String(),
        "note": pl.String(),
        "created_at": pl.String(),
    }
)
CUSTOMERS = pl.Schema({"id": pl.Int64(), "name": pl.String(), "tier": pl.String()})


def join(orders: pl.LazyFrame, customers: pl.LazyFrame) -> pl.LazyFrame:
    customers = customers.rename({"name": "customers.name", "tier": "customers.tier"})
    return orders.join(customers, left_on="customer_id", right_on="id", how="left")


def main(orders: str, customers: str, output: str) -> None:
    if output.endswith(".jsonl"):
        rows = join(
            pl.scan_ndjson(orders, schema=ORDERS), pl.scan_ndjson(customers, schema=CUSTOMERS)
        )
        rows.sink_ndjson(output, maintain_order=False, engine="streaming")
    else:
        rows = join(pl.scan_parquet(orders), pl.scan_parquet(customers))
        rows.sink_parquet(output, compression="zstd", maintain_order=False, engine="streaming")


if __name__ == "__main__":
    main(*sys.argv[1:])
