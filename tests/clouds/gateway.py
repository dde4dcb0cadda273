"""What a managed catalog adds to the protocol, played in front of Iceberg's own commit logic."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from support.relay import HttpRelay, Reply, Request
from testbed import RestCatalog

DELEGATION = "X-Iceberg-Access-Delegation"


def refusal(status: int, kind: str, message: str) -> Reply:
    return Reply.json(status, {"error": {"code": status, "type": kind, "message": message}})


def asks_for(request: Request, delegation: str) -> bool:
    return delegation in request.headers.get(DELEGATION, "").replace(" ", "").split(",")


class Gateway(HttpRelay):
    def __init__(self, catalog: RestCatalog) -> None:
        super().__init__()
        self.intercept: Callable[[Request], Reply | None] = lambda _: None
        """May answer in place of the catalog, as a login does that refuses."""
        self.with_table: Callable[[Request, str], dict[str, Any]] = lambda *_: {}
        """Is given a table's location. Returns what is sent along with the table."""
        self.prefix: str | None = None
        """Clients must put it in their paths, encoded as it is here."""
        self.root: str | None = None
        """New tables are put under it."""
        self._catalog = catalog

    @property
    def uri(self) -> str:
        return self.endpoint + self._catalog.base_path

    def answer(self, request: Request) -> Reply:
        if reply := self.intercept(request):
            return reply
        if self.prefix:
            if request.path.endswith("/v1/config"):
                return Reply.json(200, {"defaults": {"prefix": self.prefix}, "overrides": {}})
            if f"/v1/{self.prefix}/" not in request.target:
                return refusal(400, "BadRequestException", f"wrong prefix in {request.target}")
            request = replace(request, target=request.target.replace(f"/{self.prefix}", "", 1))
        if self.root and request.method == "POST" and request.path.endswith("/tables"):
            table = json.loads(request.body)
            table["location"] = f"{self.root}/{request.path.split('/')[-2]}/{table['name']}"
            request = replace(request, body=json.dumps(table).encode())
        reply = request.send_to(self._catalog)
        is_commit = request.method == "POST" and "/tables/" in request.path
        if reply.status == 200 and b'"metadata-location"' in reply.body and not is_commit:
            loaded = json.loads(reply.body)
            return Reply.json(
                200, loaded | self.with_table(request, loaded["metadata"]["location"])
            )
        return reply
