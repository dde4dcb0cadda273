# Joins readings to a topic of devices that is filled on demand. A reading of an unknown device
# raises a notification and is sent round again; responder.py answers with the device's record.
#
#   python responder.py &      # needs confluent-kafka; creates the topics
#   tenon run pipeline.yaml &
#   echo 'th-100={"celsius":21}' | kcat -P -b 127.0.0.1:9092 -t readings -K =
#   kcat -C -b 127.0.0.1:9092 -t readings-enriched
pipeline: readings-on-demand
source:
  kind: kafka
  uri: kafka://${KAFKA_BROKERS:-127.0.0.1:9092}
sink:
  type: kafka
  uri: kafka://${KAFKA_BROKERS:-127.0.0.1:9092}
tables:
  - source: readings
    target: readings-enriched
    enrich:
      - table: devices
        source:
          uri: kafka://${KAFKA_BROKERS:-127.0.0.1:9092}
          topic: devices
        joinType: left
        merge: stream
        # A reading that nobody has answered for after five minutes goes out as it came.
        onMiss: {notify: true, retry: resend, maxWait: 5m}
