"""AWS's token service and its check of signatures. botocore signs, and MinIO issues the keys."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.relay import HttpRelay, Reply, Request
from testbed import Minio

from .token_file import TokenFile

ROLE = "arn:aws:iam::123456789012:role/tenon"
EXTERNAL_ID = "agreed-with-the-owner"
NEVER = datetime.max.replace(tzinfo=UTC)
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/[^,]+, ?SignedHeaders=([^,]+), ?Signature=(\w+)"
)


@cache
def client(s3: Minio, service: str) -> Any:
    return botocore.session.Session().create_client(
        service,
        region_name=s3.region,
        endpoint_url=s3.endpoint,
        aws_access_key_id=s3.access_key,
        aws_secret_access_key=s3.secret_key,
    )


@dataclass(frozen=True)
class Keys:
    id: str
    secret: str
    token: str | None = None
    expiry: datetime = NEVER

    @property
    def document(self) -> dict[str, object]:
        return {
            "AccessKeyId": self.id,
            "SecretAccessKey": self.secret,
            "SessionToken": self.token,
            "Expiration": f"{self.expiry:%Y-%m-%dT%H:%M:%SZ}",
        }


class Aws(HttpRelay):
    """Answers as STS does, and at `/container` as a container's agent does."""

    region = "eu-west-1"

    def __init__(self, s3: Minio, identity: TokenFile, secrets: list[str]) -> None:
        super().__init__()
        self.user = Keys(s3.access_key, s3.secret_key)
        self.issued: list[Keys] = []
        self.revoked: list[Keys] = []
        self.signers: list[Keys] = []
        """Of the requests that `refusal` has let pass, but for those to STS."""
        self.key_seconds = 3600
        self.outages = 0
        """The number of requests that are yet to get a 503."""
        self._sts = client(s3, "sts")
        self._identity = identity
        self._secrets = secrets

    def issue(self) -> Keys:
        """MinIO's keys last a quarter of an hour or more, so a session policy ends them sooner."""
        expiry = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=self.key_seconds)
        until = {"DateLessThan": {"aws:CurrentTime": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}}
        rule = {"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::*"}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [rule | {"Condition": until}]})
        answer = self._sts.assume_role(RoleArn=ROLE, RoleSessionName="test", Policy=policy)
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        key_id, secret, token = (answer["Credentials"][name] for name in names)
        self._secrets += [secret, token]
        self.issued.append(keys := Keys(key_id, secret, token, expiry))
        return keys

    def refusal(self, request: Request, service: str) -> Reply | None:
        """What an AWS service answers, unless the request is signed with keys that are good now."""
        signed = AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))
        if not signed:
            return _forbidden("MissingAuthenticationToken", "Missing Authentication Token")
        claimed = (signed[1], request.headers.get("X-Amz-Security-Token"))
        keys = next((k for k in (self.user, *self.issued) if (k.id, k.token) == claimed), None)
        if not keys:
            return _forbidden("UnrecognizedClient", "The security token is invalid")
        if signed[3] != _signature(request, signed[2].split(";"), keys, service, self.region):
            return _forbidden("InvalidSignature", "The signature we calculated does not match")
        if keys in self.revoked or keys.expiry <= datetime.now(UTC):
            return _forbidden("ExpiredToken", "The security token in the request is expired")
        if service != "sts":
            self.signers.append(keys)
        return None

    def answer(self, request: Request) -> Reply:
        if self.outages:
            self.outages -= 1
            return _sts_error(503, "ServiceUnavailable")
        if request.path == "/container":
            if not self._identity.accepts(request.headers.get("Authorization")):
                return Reply(401)
            document = self.issue().document
            document["Token"] = document.pop("SessionToken")
            return Reply.json(200, document)

        form = request.query | dict(parse_qsl(request.body.decode()))
        action = form["Action"]
        if form["RoleArn"] != ROLE or not form.get("RoleSessionName"):
            return _sts_error(403, "AccessDenied")
        if action == "AssumeRoleWithWebIdentity":
            if not self._identity.accepts(form["WebIdentityToken"]):
                return _sts_error(400, "InvalidIdentityToken")
        elif self.refusal(request, "sts") or form.get("ExternalId") != EXTERNAL_ID:
            return _sts_error(403, "AccessDenied")
        fields = "".join(f"<{k}>{v}</{k}>" for k, v in self.issue().document.items())
        result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
        return Reply(200, f"<{action}Response>{result}</{action}Response>".encode())


def _signature(request: Request, names: list[str], keys: Keys, service: str, region: str) -> str:
    """That of the request as it arrived. The body counts, whatever a header says about it."""

    class Signer(SigV4Auth):
        def headers_to_sign(self, request: AWSRequest) -> Any:
            return request.headers

    headers = {name: request.headers.get(name, "") for name in {"host", "x-amz-date", *names}}
    if "x-amz-content-sha256" in headers:
        headers["x-amz-content-sha256"] = hashlib.sha256(request.body).hexdigest()
    url = f"http://{headers['host']}{request.target.partition('?')[0]}"
    arrived = AWSRequest(request.method, url, headers, request.body, request.query)
    arrived.context["timestamp"] = headers["x-amz-date"]
    signer = Signer(Credentials(keys.id, keys.secret), service, region)
    text = signer.string_to_sign(arrived, signer.canonical_request(arrived))
    return signer.signature(text, arrived)


def _forbidden(kind: str, message: str) -> Reply:
    reply = Reply.json(403, {"message": message})
    reply.headers["x-amzn-ErrorType"] = f"{kind}Exception"
    return reply


def _sts_error(status: int, code: str) -> Reply:
    error = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
    return Reply(status, f"<ErrorResponse>{error}</ErrorResponse>".encode())
