# A shop's order changes, as Debezium writes them, upserted into a local Iceberg table
# with each order's customer and product. Run it with scripts/quickstart.
pipeline: quickstart
source:
  kind: file
  format: debezium
sink:
  type: iceberg
  uri: ${QUICKSTART_WAREHOUSE:-warehouse}
tables:
  - source: order-changes.jsonl
    target: shop.orders
    primaryKey: [id]
    columns:
      id: long
      customer_id: long
      sku: string
      amount: decimal(10,2)
      status: string
      ordered_on: {type: date, format: epochDays}
    enrich:
      - table: customers
        source: {uri: customers.csv}
        on: {customer_id: id}
        select: [name, tier]
        joinType: left
      - table: products
        source: {uri: products.jsonl}
        on: {sku: sku}
        select: [title]
        as: {products.title: product}
        joinType: left
