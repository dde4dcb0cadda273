# Keeps a table in a REST catalog equal to a query. setup.sql creates the tables and the user.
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
  - target: orders
    query: |
      SELECT o.id, c.name AS customer, md5(c.email) AS who, o.amount, o.created_at
      FROM orders o
      JOIN customers c ON c.id = o.customer_id
      WHERE o.status <> 'test'
