# A shop's order changes, as Debezium writes them, upserted into a local Iceberg table
# with each order's customer and product. Run it with scripts/quickstart.
pipeline: quickstart
source:
  kind: file
  format: debezium
sink:
  type: iceberg
  uri: ${QUICKSTART_WAREHOUSE:-warehouse}
references:
  customers: {uri: customers.csv}
  products: {uri: products.jsonl}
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
    query: |
      SELECT o.id, o.customer_id, c.name AS customer, o.sku, p.title AS product,
             o.amount, round(o.amount * 0.23, 2) AS tax, o.status, o.ordered_on
      FROM orders o
      LEFT JOIN customers c ON c.id = o.customer_id
      LEFT JOIN products p ON p.sku = o.sku
