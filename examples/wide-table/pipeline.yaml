# A wide fact table: each sale with its store, the store's region and its product.
# When a dimension changes, the next run repairs the sales that use it.
#
#   tenon run pipeline.yaml
#   tenon show pipeline.yaml
pipeline: wide-table
source: {kind: file}
references:
  stores: {uri: stores.csv}
  regions: {uri: regions.csv}
  products: {uri: products.csv, columns: {cost: "decimal(10,2)"}}
tables:
  - source: sales.csv
    target: gold.sales
    primaryKey: id
    columns: {id: long, sold_on: date, store_id: long, sku: string, price: "decimal(10,2)"}
    partitionBy: ["month(sold_on)"]
    query: |
      SELECT s.id, s.sold_on, s.store_id, st.city, st.region, r.name AS region_name,
             s.sku, p.title, s.price, s.price - p.cost AS margin
      FROM sales s
      LEFT JOIN stores st ON st.id = s.store_id
      LEFT JOIN regions r ON r.code = st.region
      LEFT JOIN products p ON p.sku = s.sku
