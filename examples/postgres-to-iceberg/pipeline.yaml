# Copies public.orders, then follows its changes into a REST catalog. setup.sql creates the tables and the role.
pipeline: orders-enriched
source:
  kind: postgres
  uri: postgres://tenon@127.0.0.1:5432/shop
  password: ${POSTGRES_PASSWORD:-change-me}
sink:
  uri: http://localhost:8181/api/catalog
  warehouse: lake
  namespace: bronze
  clientId: ${CATALOG_CLIENT_ID:-tenon}
  clientSecret: ${CATALOG_CLIENT_SECRET:-change-me}
  scope: PRINCIPAL_ROLE:ALL
tables:
  - source: public.orders
    target: orders
    partitionBy: ["month(created_at)"]
    enrich:
      - table: customers
        source:
          uri: postgres://tenon@127.0.0.1:5432/shop
          password: ${POSTGRES_PASSWORD:-change-me}
          query: SELECT id, name, tier FROM customers
        on: {customer_id: id}
        select: [name, tier]
        joinType: left
        refresh: 1m
