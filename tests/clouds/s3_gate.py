"""A relay in front of S3, for the rules of buckets that MinIO does not have."""

from collections.abc import Callable

from support.relay import HttpRelay, Reply, Request
from testbed import Minio

DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


class S3Gate(HttpRelay):
    def __init__(self, s3: Minio) -> None:
        super().__init__()
        self.denies: Callable[[Request], bool] = lambda _: False
        self._s3 = s3

    @property
    def properties(self) -> dict[str, str]:
        return self._s3.properties | {"s3.endpoint": self.endpoint}

    def answer(self, request: Request) -> Reply:
        return Reply(403, DENIED) if self.denies(request) else request.send_to(self._s3)
