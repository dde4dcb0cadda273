# Adds its customer to each order that capture.yaml sends, and upserts it into Iceberg.
# The processes that run this share the topic's partitions.
pipeline: orders-workers
source:
  kind: kafka
  uri: ${KAFKA_URI}
  format: debezium
sink:
  type: iceberg+rest
  uri: ${CATALOG_URI}
  namespace: ${CATALOG_NAMESPACE:-shop}
  # For a catalog with a login:
  # clientId: tenon
  # clientSecret: ${CATALOG_CLIENT_SECRET}
  properties:
    s3.endpoint: ${S3_ENDPOINT}
    s3.region: ${S3_REGION:-us-east-1}
    s3.access-key-id: ${S3_ACCESS_KEY_ID}
    s3.secret-access-key: ${S3_SECRET_ACCESS_KEY}
tables:
  - source: ${ORDERS_TOPIC:-shop.orders}
    target: orders
    primaryKey: [id]
    columns:
      id: long
      customer_id: long
      amount: decimal(10,2)
      status: string
      created_at: timestamptz
    enrich:
      - table: customers
        source:
          uri: ${MYSQL_URI}
          password: ${MYSQL_PASSWORD}
          query: SELECT id, name, tier FROM customers
        on: {customer_id: id}
        select: [name, tier]
        joinType: left
        refresh: 1m
