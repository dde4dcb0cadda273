# A one-to-many join: each order lands with the count, the sum and the list of its lines.
# When the lines change, the next run repairs the orders that they belong to.
#
#   tenon run pipeline.yaml
pipeline: order-lines
source: {kind: file}
sink:
  type: iceberg
  uri: ${WAREHOUSE:-warehouse}
references:
  order_lines:
    uri: lines.csv
    columns: {order_id: long, line: int, sku: string, quantity: int, price: "decimal(10,2)"}
tables:
  - source: orders.csv
    target: shop.orders
    primaryKey: [id]
    columns: {id: long, customer: string}
    query: |
      SELECT o.id, o.customer, coalesce(l.count, 0) AS count, l.total, l.lines
      FROM orders o
      LEFT JOIN (
        SELECT order_id, count(*) AS count, sum(quantity * price) AS total,
               array_agg(l ORDER BY line) AS lines
        FROM order_lines l GROUP BY order_id) l ON l.order_id = o.id
