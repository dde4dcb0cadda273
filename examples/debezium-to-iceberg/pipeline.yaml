# Upserts a topic that Debezium writes into Iceberg. The columns and the key come from the messages.
#
#   kcat -P -b 127.0.0.1:9092 -t dbserver.shop.orders -K '|' -l orders.txt
#   tenon run pipeline.yaml --once
#   tenon show pipeline.yaml
pipeline: debezium-orders
source:
  kind: kafka
  uri: kafka://${KAFKA_BROKERS:-127.0.0.1:9092}
  format: debezium
tables:
  - source: dbserver.shop.orders
    target: bronze.orders
