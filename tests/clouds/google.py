"""Google's token service, and the parts of GCS that its emulator lacks: logins and parts."""

import time
import uuid
from dataclasses import replace
from urllib.parse import parse_qsl
from xml.etree import ElementTree

from support.relay import HttpRelay, Reply, Request
from testbed import Gcs

from .token_file import TokenFile

AUDIENCE = (
    "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/k8s/providers/k8s"
)


class Google(HttpRelay):
    """Exchanges the identity for a token at `/token`. All else goes to GCS, with a good token."""

    def __init__(self, gcs: Gcs, identity: TokenFile, secrets: list[str]) -> None:
        super().__init__()
        self.token_seconds = 3600
        self.expiries: dict[str, float] = {}
        """Of each token, oldest first."""
        self._gcs = gcs
        self._identity = identity
        self._secrets = secrets
        self._uploads: dict[str, dict[str, bytes]] = {}

    @property
    def external_account(self) -> dict[str, object]:
        """The file of credentials that workload identity federation uses."""
        return {
            "type": "external_account",
            "audience": AUDIENCE,
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{self.endpoint}/token",
            "credential_source": {"file": str(self._identity.path)},
        }

    def issue(self) -> str:
        token = f"ya29.{uuid.uuid4()}"
        self._secrets.append(token)
        self.expiries[token] = time.time() + self.token_seconds
        return token

    def refusal(self, request: Request) -> Reply | None:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.expiries.get(token, 0) > time.time():
            return None
        return Reply.json(401, {"error": {"code": 401, "message": "Invalid Credentials"}})

    def answer(self, request: Request) -> Reply:
        if request.path == "/token":
            return self._exchange(dict(parse_qsl(request.body.decode())))
        if refusal := self.refusal(request):
            return refusal
        if request.query.keys() & {"uploads", "uploadId"}:
            return self._upload_in_parts(request)
        return request.send_to(self._gcs)

    def _exchange(self, form: dict[str, str]) -> Reply:
        if form.get("audience") != AUDIENCE or not self._identity.accepts(form["subject_token"]):
            return Reply.json(400, {"error": "invalid_grant"})
        token = {"access_token": self.issue(), "expires_in": self.token_seconds}
        return Reply.json(200, token | {"token_type": "Bearer"})

    def _upload_in_parts(self, request: Request) -> Reply:
        if "uploads" in request.query:
            self._uploads[upload := uuid.uuid4().hex] = {}
            root = "InitiateMultipartUploadResult"
            return Reply(200, f"<{root}><UploadId>{upload}</UploadId></{root}>".encode())
        parts = self._uploads[request.query["uploadId"]]
        if request.method == "PUT":
            parts[tag := uuid.uuid4().hex] = request.body
            return Reply(200, headers={"ETag": f'"{tag}"'})
        if request.method == "DELETE":
            return Reply(204)
        tags = ElementTree.fromstring(request.body).iterfind(".//{*}ETag")
        whole = b"".join(parts[tag.text.strip('"')] for tag in tags)
        target = request.target.partition("?")[0]
        return replace(request, method="PUT", target=target, body=whole).send_to(self._gcs)
