"""What deploy/ holds fits together and fits the binary. No test needs a container engine."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import pytest
import yaml
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from conftest import located, serving
from support.lake import Lake
from support.process import ROOT, Tenon
from support.wait import DEADLINE_SECONDS
from testbed import Kafka, Minio, MySql, RestCatalog
from testbed.install import Program
from testbed.ports import free_port

DEPLOY = ROOT / "deploy"
ROLES = ("capture", "workers")
SECRETS = ("MYSQL_PASSWORD", "MYSQL_ROOT_PASSWORD", "S3_SECRET_ACCESS_KEY")
COMPOSE = Program("Docker Compose", "docker-compose", r"version v?[2-9]", ("docker-compose=5",))
KUSTOMIZE = Program("kustomize", "kustomize", r"^v[5-9]", ("kustomize=5",))

Document = dict[str, Any]


@dataclass(frozen=True)
class Container:
    """What Compose or Kubernetes gives a process of Tenon."""

    args: list[str]
    env: dict[str, str]
    files: dict[str, str]

    @property
    def address(self) -> str:
        return self.args[self.args.index("--listen") + 1]

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])


def render(tool: Program, *args: str | Path, env: dict[str, str] | None = None) -> str:
    program = located(tool)
    done = subprocess.run(
        [program, *args], env=os.environ | (env or {}), capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def services() -> dict[str, Document]:
    secrets = {name: f"value-of-{name}" for name in SECRETS}
    text = render(COMPOSE, "--file", DEPLOY / "compose.yaml", "config", env=secrets)
    return dict(yaml.safe_load(text.replace("$$", "$"))["services"])


@pytest.fixture(scope="module")
def objects() -> dict[tuple[str, str], Document]:
    documents = yaml.safe_load_all(render(KUSTOMIZE, "build", DEPLOY))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


def in_compose(service: Document) -> Container:
    binds = (volume for volume in service["volumes"] if volume["type"] == "bind")
    files = {bind["target"]: Path(bind["source"]).read_text() for bind in binds}
    return Container(service["command"], service["environment"], files)


def pod_of(objects: dict[tuple[str, str], Document], role: str) -> Document:
    return dict(objects["Deployment", f"tenon-{role}"]["spec"]["template"]["spec"])


def in_kubernetes(objects: dict[tuple[str, str], Document], role: str) -> Container:
    pod = pod_of(objects, role)
    [container] = pod["containers"]
    env, files = {}, {}
    for source in container["envFrom"]:
        env |= objects["ConfigMap", source["configMapRef"]["name"]]["data"]
    for variable in container["env"]:
        secret = variable.get("valueFrom", {}).get("secretKeyRef", {})
        if not secret.get("optional"):
            env[variable["name"]] = "from-the-secret" if secret else variable["value"]
    folders = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for volume in pod["volumes"]:
        if "configMap" in volume:
            data = objects["ConfigMap", volume["configMap"]["name"]]["data"]
            files |= {f"{folders[volume['name']]}/{name}": text for name, text in data.items()}
    return Container(container["args"], env, files)


@pytest.fixture(params=[f"{on} {role}" for on in ("compose", "kubernetes") for role in ROLES])
def container(request: pytest.FixtureRequest) -> Container:
    platform, role = request.param.split()
    if platform == "compose":
        return in_compose(request.getfixturevalue("services")[role])
    return in_kubernetes(request.getfixturevalue("objects"), role)


def test_a_container_has_its_spec_and_every_variable(tenon: Tenon, container: Container) -> None:
    tenon.env = container.env
    tenon.check(container.files[container.args[1]], "--offline")


def test_a_container_listens_beyond_its_own_loopback(container: Container) -> None:
    assert container.address == f"0.0.0.0:{container.port}"
    assert f"EXPOSE {container.port}\n" in (DEPLOY / "Dockerfile").read_text()


def test_compose_publishes_on_loopback_and_runs_one_capture(services: dict[str, Document]) -> None:
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}
    assert services["capture"].get("deploy", {}).get("replicas", 1) == 1
    for role in ROLES:
        [port] = services[role]["ports"]
        assert port["target"] == in_compose(services[role]).port


def test_kubernetes_never_runs_two_captures(objects: dict[tuple[str, str], Document]) -> None:
    capture = objects["Deployment", "tenon-capture"]["spec"]
    assert (capture["replicas"], capture["strategy"]) == (1, {"type": "Recreate"})
    budget = objects["PodDisruptionBudget", "tenon-workers"]["spec"]
    assert budget["selector"] == objects["Deployment", "tenon-workers"]["spec"]["selector"]


@pytest.mark.parametrize("role", ROLES)
def test_a_pod_has_scratch_space_and_the_images_user(
    objects: dict[tuple[str, str], Document], role: str
) -> None:
    pod = pod_of(objects, role)
    empty = [volume["name"] for volume in pod["volumes"] if "emptyDir" in volume]
    writable = [m["mountPath"] for m in pod["containers"][0]["volumeMounts"] if m["name"] in empty]
    assert in_kubernetes(objects, role).env["TMPDIR"] in writable
    user = "USER {runAsUser}:{runAsGroup}\n".format(**pod["securityContext"])
    assert user in (DEPLOY / "Dockerfile").read_text()


def answers(port: int, path: str) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=DEADLINE_SECONDS)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == HTTPStatus.OK
    except ConnectionError:
        return False
    finally:
        connection.close()


class Stack:
    """The servers of compose.yaml on loopback, with its seed, and the specs' variables for them."""

    def __init__(self, mysql: MySql, kafka: Kafka, catalog: RestCatalog, s3: Minio) -> None:
        self.mysql = mysql
        self.lake = Lake.rest(catalog, "shop")
        self.env = {
            "MYSQL_URI": f"mysql://tenon@{mysql.host}:{mysql.port}/shop",
            "MYSQL_PASSWORD": mysql.password,
            "KAFKA_URI": kafka.uri,
            "CATALOG_URI": catalog.uri,
            "S3_ENDPOINT": s3.endpoint,
            "S3_ACCESS_KEY_ID": s3.access_key,
            "S3_SECRET_ACCESS_KEY": s3.secret_key,
        }
        mysql.execute(f"CREATE USER tenon IDENTIFIED BY '{mysql.password}'")
        for statement in (DEPLOY / "seed.sql").read_text().split(";")[:-1]:
            mysql.execute(statement)
        admin = AdminClient({"bootstrap.servers": kafka.bootstrap_servers})
        admin.create_topics([NewTopic("shop.orders", 6, 1)])["shop.orders"].result(DEADLINE_SECONDS)

    def assert_joined(self) -> None:
        with self.mysql.connect("shop") as connection, connection.cursor() as cursor:
            cursor.execute("SET time_zone = '+00:00'")
            cursor.execute(
                "SELECT o.created_at, o.id, o.customer_id, o.amount, o.status, c.name, c.tier "
                "FROM orders o LEFT JOIN customers c ON c.id = o.customer_id"
            )
            expected = [(time.replace(tzinfo=UTC), *rest) for time, *rest in cursor.fetchall()]
        assert expected
        columns = ("created_at", "id", "customer_id", "amount", "status")
        self.lake.assert_rows("orders", expected, *columns, "customers.name", "customers.tier")


@pytest.fixture(scope="module")
def stack(mysql: MySql, s3: Minio) -> Iterator[Stack]:
    with ExitStack() as undo:
        kafka = undo.enter_context(serving(Kafka()))
        catalog = undo.enter_context(serving(RestCatalog(s3=s3, vend_s3_settings=False)))
        undo.callback(mysql.execute, "DROP DATABASE IF EXISTS shop")
        undo.callback(mysql.execute, "DROP USER IF EXISTS tenon")
        yield Stack(mysql, kafka, catalog, s3)


def test_the_two_specs_keep_the_table_equal_to_the_join(tenon: Tenon, stack: Stack) -> None:
    def deliver() -> None:
        for role in ROLES:
            tenon.spawn(tenon.binary, "run", DEPLOY / f"{role}.yaml", "--once").finish()
        stack.assert_joined()

    tenon.env |= stack.env
    deliver()
    for statement in (
        "INSERT INTO orders (customer_id, amount) VALUES (44, 12.05)",
        "UPDATE orders SET customer_id = 45, status = 'paid' WHERE id = 5",
        "UPDATE orders SET id = 100 WHERE id = 2",
        "DELETE FROM orders WHERE id = 1",
    ):
        stack.mysql.execute(statement, database="shop")
    deliver()


@pytest.mark.parametrize("role", ROLES)
def test_every_probe_passes_while_its_pipeline_runs(
    tenon: Tenon,
    stack: Stack,
    services: dict[str, Document],
    objects: dict[tuple[str, str], Document],
    role: str,
) -> None:
    composed, scheduled = in_compose(services[role]), in_kubernetes(objects, role)
    [container] = pod_of(objects, role)["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    assert {ports[probe["port"]] for probe in probes} == {scheduled.port}

    port = free_port()
    check = services[role]["healthcheck"]["test"][1:]
    check = [word.replace(f"/{composed.port}", f"/{port}") for word in check]
    assert str(port) in check[-1]
    tenon.spawn(*check).finish(1)

    tenon.env |= stack.env
    here = {scheduled.args[1]: DEPLOY / f"{role}.yaml", scheduled.address: f"127.0.0.1:{port}"}
    run = tenon.spawn(tenon.binary, *(here.get(word, word) for word in scheduled.args))
    run.wait_until(lambda: all(answers(port, probe["path"]) for probe in probes), "the probes")
    tenon.spawn(*check).finish()
    run.stop()
