# Keeps a table in a REST catalog equal to a query. setup.sql creates the tables and the role.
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
  - target: orders
    partitionBy: ["month(created_at)"]
    query: |
      SELECT o.id, c.name AS customer, md5(c.email) AS who, o.amount, o.created_at
      FROM orders o
      JOIN customers c ON c.id = o.customer_id
      WHERE o.status <> 'test'
