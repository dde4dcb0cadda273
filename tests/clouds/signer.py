"""A catalog's signing of requests to S3, by botocore, for clients that get no keys."""

import json
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.relay import Reply, Request
from testbed import Minio

from .gateway import refusal


class UnsignedPayload(S3SigV4Auth):
    def payload(self, request: AWSRequest) -> str:
        return "UNSIGNED-PAYLOAD"


def sign(request: Request, s3: Minio, location: str) -> Reply:
    """Like Lakekeeper and Nessie, it signs only what it can see to be inside the table's folder."""
    asked = json.loads(request.body)
    address, _, text = asked["uri"].partition("?")
    query = dict(parse_qsl(text, keep_blank_values=True))
    paths = _paths(unquote(urlsplit(address).path), query, asked.get("body"))
    if not all(f"s3:/{path}".startswith(f"{location}/") for path in paths):
        return refusal(403, "ForbiddenException", f"{asked['uri']} is outside the table")
    headers = {name: ",".join(values) for name, values in asked["headers"].items()}
    signed = AWSRequest(asked["method"], address, headers, params=query)
    keys = Credentials(s3.access_key, s3.secret_key)
    UnsignedPayload(keys, "s3", asked["region"]).add_auth(signed)
    lists = {name: [value] for name, value in signed.headers.items()}
    return Reply.json(200, {"uri": asked["uri"], "headers": lists})


def _paths(path: str, query: dict[str, str], body: str | None) -> list[str]:
    bucket = path.rstrip("/")
    if "delete" in query and body:
        return [f"{bucket}/{k.text}" for k in ElementTree.fromstring(body).iterfind(".//{*}Key")]
    return [f"{bucket}/{query['prefix']}" if "prefix" in query else path]
