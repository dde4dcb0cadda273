# MySQL -> capture -> Kafka -> workers -> Iceberg on S3, on one machine. docs/deployment.md has the commands.
# The servers are single nodes for a trial: Kafka and the catalog have no login.
name: tenon

x-tenon: &tenon
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  # The last commit can take 30 s.
  stop_grace_period: 60s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    # The image has no HTTP client.
    test:
      - CMD
      - bash
      - -c
      - >-
        exec 3<>/dev/tcp/127.0.0.1/9464
        && printf 'GET /readyz HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n' >&3
        && read -r _ status _ <&3 && test "$$status" = 200
    interval: 5s
    timeout: 3s
    start_period: 2m

x-sources: &sources
  # The certificate that MySQL makes for itself names no host, and this network is private.
  MYSQL_URI: mysql://tenon@mysql:3306/shop?sslmode=require
  MYSQL_PASSWORD: ${MYSQL_PASSWORD:?set it in deploy/.env}
  KAFKA_URI: kafka://kafka:19092

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: tenon
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_ACCESS_KEY:?set it in deploy/.env}

x-patience: &patience
  interval: 5s
  timeout: 10s
  start_period: 2m

services:
  capture:
    <<: *tenon
    command: [run, /etc/tenon/capture.yaml, --listen, "0.0.0.0:9464"]
    environment: *sources
    volumes:
      - ./capture.yaml:/etc/tenon/capture.yaml:ro
      - /tmp
    ports: ["127.0.0.1:9464:9464"]
    depends_on:
      mysql: {condition: service_healthy}
      topic: {condition: service_completed_successfully}

  workers:
    <<: *tenon
    command: [run, /etc/tenon/workers.yaml, --listen, "0.0.0.0:9464"]
    environment:
      <<: *sources
      CATALOG_URI: http://catalog:8181
      S3_ENDPOINT: http://s3:8333
      S3_ACCESS_KEY_ID: tenon
      S3_SECRET_ACCESS_KEY: ${S3_SECRET_ACCESS_KEY:?set it in deploy/.env}
    volumes:
      - ./workers.yaml:/etc/tenon/workers.yaml:ro
      # Scratch space. In a tmpfs it would be memory.
      - /tmp
    # Each replica gets a free port, which `docker compose ps` shows.
    ports: ["127.0.0.1::9464"]
    deploy:
      replicas: 3
    depends_on:
      mysql: {condition: service_healthy}
      topic: {condition: service_completed_successfully}
      catalog: {condition: service_healthy}

  mysql:
    image: mysql:8.4
    restart: unless-stopped
    command: [--gtid-mode=ON, --enforce-gtid-consistency=ON]
    environment:
      MYSQL_ROOT_PASSWORD: ${MYSQL_ROOT_PASSWORD:?set it in deploy/.env}
      MYSQL_USER: tenon
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:?set it in deploy/.env}
    volumes:
      - ./seed.sql:/docker-entrypoint-initdb.d/seed.sql:ro
      - mysql:/var/lib/mysql
    ports: ["127.0.0.1:3306:3306"]
    healthcheck:
      <<: *patience
      # Over TCP, because the temporary server that runs seed.sql answers on the socket.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]

  kafka:
    image: &kafka apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      # Each check starts a JVM.
      interval: 15s

  # Messages are kept for good, so that the table can always be built again from the topic.
  topic:
    image: *kafka
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic shop.orders --partitions 6 --config retention.ms=-1
    depends_on:
      kafka: {condition: service_healthy}

  catalog:
    image: apache/iceberg-rest-fixture:1.10.1
    restart: unless-stopped
    environment:
      <<: *s3-keys
      AWS_REGION: us-east-1
      CATALOG_URI: jdbc:sqlite:/home/iceberg/catalog.db
      # SQLite takes one writer, and the workers commit at the same time.
      CATALOG_CLIENTS: 1
      CATALOG_WAREHOUSE: s3://warehouse/
      CATALOG_IO__IMPL: org.apache.iceberg.aws.s3.S3FileIO
      CATALOG_S3_ENDPOINT: http://s3:8333
      CATALOG_S3_PATH__STYLE__ACCESS: "true"
    # A new volume takes the owner of this folder, which is the image's user.
    volumes: ["catalog:/home/iceberg"]
    ports: ["127.0.0.1:8181:8181"]
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8181/v1/config"]
    depends_on:
      s3: {condition: service_healthy}

  s3:
    image: chrislusf/seaweedfs:4.48
    restart: unless-stopped
    # It stores its own address, so that must be a name which outlasts the container.
    command: [mini, -dir=/data, -ip=s3, -ip.bind=0.0.0.0, -bucket=warehouse, -master.telemetry=false]
    environment: *s3-keys
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

volumes:
  mysql:
  kafka:
  catalog:
  s3:
