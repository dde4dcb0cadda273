"""Apache Kafka: one node that is both broker and controller."""

import re
import shutil
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .install import Unavailable, install_once
from .java import QUICK_START
from .ports import free_port
from .server import Server

POM = Path(__file__).parent / "kafka_broker" / "pom.xml"
JAVA_RELEASE = 17
CLUSTER_ID = "dGVub24tdGVzdGJlZC0wMQ"
STARTED = "Kafka Server started"


class Kafka(Server):
    """`port` is open to all; `secure_port` asks for SCRAM over TLS. No topic creates itself.

    `java_options` replace `QUICK_START`, which trades peak speed for a light start. `settings` are
    broker settings, and win over the defaults. `stop` is a crash, unless `stop_signal` is changed.
    """

    user = "tenon"
    password = "scramsecret"
    mechanism = "SCRAM-SHA-512"
    default_partitions = 3
    secure_port: int

    stop_signal = signal.SIGKILL

    def __init__(
        self, *java_options: str, heap: str = "512m", settings: Mapping[str, object] | None = None
    ) -> None:
        self.java_options = java_options or QUICK_START
        self.heap = heap
        self.settings = dict(settings or {})

    def prepare(self) -> None:
        _require_tools()
        self._jars = install_once("kafka", POM.read_text(), _copy_jars)
        self.secure_port, self._controller_port = free_port(), free_port()
        self._issue_certificates()
        lines = (f"{key}={value}\n" for key, value in (self._defaults() | self.settings).items())
        (self.folder / "server.properties").write_text("".join(lines))
        self.run_to_end(
            [
                *self._java(*QUICK_START, "-Xmx256m"),
                "kafka.tools.StorageTool",
                "format",
                "--config=server.properties",
                f"--cluster-id={CLUSTER_ID}",
                f"--add-scram={self.mechanism}=[name={self.user},password={self.password}]",
            ]
        )

    def launch(self) -> subprocess.Popen[bytes]:
        self._earlier_starts = self.log.count(STARTED)
        java = self._java(f"-Xmx{self.heap}", *self.java_options)
        return self.spawn([*java, "kafka.Kafka", "server.properties"])

    def is_ready(self) -> bool:
        # The ports accept connections well before the broker answers on them.
        return self.log.count(STARTED) > self._earlier_starts

    @property
    def bootstrap_servers(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def uri(self) -> str:
        return f"kafka://{self.bootstrap_servers}"

    @property
    def secure_uri(self) -> str:
        return f"kafka://{self.host}:{self.secure_port}"

    @property
    def secure_properties(self) -> dict[str, str]:
        """librdkafka's settings for `secure_port`."""
        return {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": self.mechanism,
            "sasl.username": self.user,
            "sasl.password": self.password,
            "ssl.ca.location": str(self.folder / "ca.crt"),
        }

    def _java(self, *options: str) -> list[str | Path]:
        return [
            "java",
            "-XX:-UsePerfData",
            f"-Djava.io.tmpdir={self.folder}",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            *options,
            f"--class-path={self._jars}/*",
        ]

    def _issue_certificates(self) -> None:
        request = "openssl req -x509 -nodes -days 2 -newkey rsa:2048"
        authority = "-subj /CN=testbed-ca -keyout ca.key -out ca.crt"
        broker = (
            "-subj /CN=broker -keyout broker.key -out broker.crt -CA ca.crt -CAkey ca.key "
            f"-addext subjectAltName=IP:{self.host} -addext basicConstraints=CA:FALSE"
        )
        for options in (authority, broker):
            self.run_to_end([*request.split(), *options.split()])
        parts = [(self.folder / name).read_text() for name in ("broker.key", "broker.crt")]
        (self.folder / "broker.pem").write_text("".join(parts))

    def _defaults(self) -> dict[str, object]:
        ports = {"OPEN": self.port, "SECURE": self.secure_port, "CONTROLLER": self._controller_port}
        login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        return {
            "node.id": 1,
            "process.roles": "broker,controller",
            "log.dirs": self.folder / "data",
            "listeners": ",".join(f"{name}://{self.host}:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": "OPEN:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "OPEN",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.host}:{self._controller_port}",
            "sasl.enabled.mechanisms": self.mechanism,
            f"listener.name.secure.{self.mechanism.lower()}.sasl.jaas.config": login,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "broker.pem",
            "auto.create.topics.enable": "false",
            "num.partitions": self.default_partitions,
            "offsets.topic.num.partitions": 2,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 2000,
            # Tests give messages times in the distant past, which retention would remove.
            "log.retention.ms": -1,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            # By default an idle controller writes and syncs a record twice a second.
            "metadata.max.idle.interval.ms": 0,
            # After a crash, the broker cannot register again until its old session has expired.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
        }


def _require_tools() -> None:
    if not shutil.which("openssl"):
        raise Unavailable("Kafka is missing: install `openssl`, which makes its certificates")
    if shutil.which("java"):
        done = subprocess.run(["java", "--version"], capture_output=True, text=True, check=False)
        release = re.search(r"\d+", done.stdout)
        if release and int(release[0]) >= JAVA_RELEASE:
            return
    raise Unavailable(f"Kafka is missing: install Java {JAVA_RELEASE} or later")


def _copy_jars(folder: Path) -> list[str]:
    if not shutil.which("mvn"):
        raise Unavailable("Kafka is missing: install Maven, which fetches its jars")
    return [
        "mvn",
        "--batch-mode",
        "--quiet",
        f"--file={POM}",
        "dependency:copy-dependencies",
        f"-DoutputDirectory={folder}",
        f"-DmarkersDirectory={folder}",
    ]
