"""A schema registry with Confluent's API: franz-go's fake, served by `schema_registry/`."""

import re
import shutil
import subprocess
from pathlib import Path

from .install import Program, Unavailable, install_once
from .server import Server

SOURCES = Path(__file__).parent / "schema_registry"
GO = Program("Go", "go", r"go1\.(2[6-9]|[3-9]\d)", ("go-nocgo=1.26",), version_option="version")


class Registry(Server):
    """With `login` it asks for `user` and `password`; with `tls` its certificate is signed by `ca`.

    Schemas and their ids outlast `stop` and `start`. It takes any schema as compatible.
    """

    user = "tenon"
    password = "registrysecret"

    def __init__(self, *, login: bool = False, tls: bool = False) -> None:
        self.login = login
        self.tls = tls

    def prepare(self) -> None:
        recipe = "".join(path.read_text() for path in sorted(SOURCES.iterdir()))
        self._program = install_once(SOURCES.name, recipe, _build) / "registry"
        if self.tls:
            self._issue_certificates()

    def launch(self) -> subprocess.Popen[bytes]:
        login = f"{self.user}:{self.password}" if self.login else ""
        address = f"{self.host}:{self.port}"
        return self.spawn(
            [self._program, f"-address={address}", f"-login={login}", f"-tls={self.tls}"]
        )

    def is_ready(self) -> bool:
        return self.accepts_connections()

    @property
    def uri(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.host}:{self.port}"

    @property
    def ca(self) -> Path:
        return self.folder / "ca.crt"

    @property
    def client_settings(self) -> dict[str, str]:
        """Those of Confluent's `SchemaRegistryClient`."""
        settings = {"url": self.uri}
        if self.login:
            settings["basic.auth.user.info"] = f"{self.user}:{self.password}"
        if self.tls:
            settings["ssl.ca.location"] = str(self.ca)
        return settings

    @property
    def requests(self) -> list[str]:
        """All so far, such as `GET /schemas/ids/1`."""
        return re.findall(r"(?m) request: (.*)$", self.log)

    def _issue_certificates(self) -> None:
        if not shutil.which("openssl"):
            raise Unavailable("The schema registry needs `openssl`, which makes its certificates")
        request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        authority = "-subj /CN=registry-ca -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign"
        server = (
            "-subj /CN=registry -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key "
            f"-addext subjectAltName=IP:{self.host} -addext basicConstraints=CA:FALSE"
        )
        for options in (authority, server):
            self.run_to_end([*request.split(), *options.split()])


def _build(folder: Path) -> list[str]:
    go = ["env", "CGO_ENABLED=0", str(GO.locate())]
    return [*go, "build", "-C", str(SOURCES), "-buildvcs=false", "-o", str(folder / "registry")]
