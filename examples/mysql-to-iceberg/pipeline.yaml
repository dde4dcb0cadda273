# Copies shop.orders, then follows its changes into a REST catalog. setup.sql creates the tables and the user.
pipeline: orders-enriched
source:
  kind: mysql
  uri: mysql://tenon:${MYSQL_PASSWORD:-change-me}@127.0.0.1:3306/shop
sink:
  uri: http://localhost:8181/api/catalog
  warehouse: lake
  namespace: bronze
  clientId: ${CATALOG_CLIENT_ID:-tenon}
  clientSecret: ${CATALOG_CLIENT_SECRET:-change-me}
  scope: PRINCIPAL_ROLE:ALL
tables:
  - source: shop.orders
    target: orders
    enrich:
      - table: customers
        source:
          uri: mysql://tenon:${MYSQL_PASSWORD:-change-me}@127.0.0.1:3306/shop
          query: SELECT id, name, tier FROM customers
        on: {customer_id: id}
        select: [name, tier]
        joinType: left
        refresh: 1m
