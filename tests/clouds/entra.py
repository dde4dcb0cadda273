"""Azure's token service, and the check of its tokens, which Azurite makes only over TLS."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

from support.relay import HttpRelay, Reply, Request
from testbed import Azurite, OAuth

TENANT = "parcels"


class Entra(HttpRelay):
    """A request that has its token goes on to Azurite, with a signature in place of the token."""

    def __init__(self, azurite: Azurite) -> None:
        super().__init__()
        self.token = f"entra-{uuid.uuid4()}"
        self._azurite = azurite
        self._signature = azurite.sas_token(datetime.now(UTC) + timedelta(hours=1))

    def answer(self, request: Request) -> Reply:
        if request.path == f"/{TENANT}/oauth2/v2.0/token":
            form = dict(parse_qsl(request.body.decode()))
            if (form["client_id"], form["client_secret"]) != (OAuth.client_id, OAuth.client_secret):
                return Reply.json(401, {"error": "invalid_client"})
            token = {"access_token": self.token, "token_type": "Bearer", "expires_in": 3600}
            return Reply.json(200, token)
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return Reply(401)
        del request.headers["Authorization"]
        target = request.target + ("&" if request.query else "?") + self._signature
        return replace(request, target=target).send_to(self._azurite)
