pipeline: shop
source: {kind: postgres, uri: "${SHOP_DATABASE}"}
sink: {uri: warehouse, commitInterval: 1s}    # Iceberg, in a local folder
tables:
  - target: gold.sales
    query: {file: sales.sql}
