# Copies shop.orders to a topic, then follows its changes. Exactly one process runs this; workers.yaml does the joins.
pipeline: orders-capture
source:
  kind: mysql
  uri: ${MYSQL_URI}
  password: ${MYSQL_PASSWORD}
sink:
  uri: ${KAFKA_URI}
  format: debezium
tables:
  - source: orders
    target: ${ORDERS_TOPIC:-shop.orders}
    # The topic's partitions bound the number of workers, so they are not left to the broker's default.
    createIfNotExists: false
