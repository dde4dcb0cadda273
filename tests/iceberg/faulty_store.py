"""An HTTP relay in front of S3, which shows each request to the test first."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from support import relay
from testbed import Minio

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate</Message></Error>"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    key_id: str


class FaultyStore(relay.HttpRelay):
    """A request gets 503 if `is_down` says so. `before_answering` may hold up any other."""

    def __init__(self, s3: Minio) -> None:
        super().__init__()
        self.is_down: Callable[[Request], bool] = lambda _: False
        self.before_answering: Callable[[Request], None] = lambda _: None
        self.passed: list[Request] = []
        self.refused: list[Request] = []
        self._s3 = s3

    def answer(self, request: relay.Request) -> relay.Reply:
        key_id = re.search(r"Credential=([^/]+)", request.headers.get("Authorization", ""))
        seen = Request(request.method, request.target, key_id[1] if key_id else "")
        if self.is_down(seen):
            self.refused.append(seen)
            return relay.Reply(503, SLOW_DOWN)
        reply = request.send_to(self._s3)
        self.passed.append(seen)
        self.before_answering(seen)
        return reply
