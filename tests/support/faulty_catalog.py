"""An HTTP relay in front of a REST catalog, which mistreats the requests that a test chooses."""

from collections.abc import Callable
from http import HTTPStatus

from testbed import RestCatalog

from .relay import HttpRelay, Reply, Request

RETRY_AFTER_SECONDS = 2

Answer = tuple[int, bytes]
Fault = Callable[[Callable[[], Answer]], Answer | None]
"""Is given the call that passes the request on. Returns the answer, or `None` to hang up."""


class FaultyCatalog(HttpRelay):
    """Each request that has `chosen` in it uses up the first of `faults`. The rest passes through.

    By default those are the commits that add a snapshot.
    """

    def __init__(self, catalog: RestCatalog) -> None:
        super().__init__()
        self.faults: list[Fault] = []
        self.chosen = '"add-snapshot"'
        self.authorizations: list[str | None] = []
        """Of the chosen requests."""
        self._catalog = catalog

    @property
    def uri(self) -> str:
        return self.endpoint + self._catalog.base_path

    def answer(self, request: Request) -> Reply | None:
        def forward() -> Answer:
            reply = request.send_to(self._catalog)
            return reply.status, reply.body

        text = f"{request.method} {request.target} HTTP/1.1\n{request.body.decode()}"
        is_chosen = self.chosen in text
        if is_chosen:
            self.authorizations.append(request.headers.get("Authorization"))
        answer = self.faults.pop(0)(forward) if is_chosen and self.faults else forward()
        if answer is None:
            return None
        reply = Reply(*answer, {"Content-Type": "application/json"})
        if reply.status == HTTPStatus.TOO_MANY_REQUESTS:
            reply.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
        return reply
