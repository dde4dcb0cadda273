"""A proxy that leads nowhere, so that a wrong default cannot reach a real cloud."""

from support.relay import HttpRelay, Reply, Request
from testbed.ports import HOST


class Fence(HttpRelay):
    @property
    def env(self) -> dict[str, str]:
        names = {"HTTP_PROXY": self.endpoint, "HTTPS_PROXY": self.endpoint, "NO_PROXY": HOST}
        return names | {name.lower(): value for name, value in names.items()}

    def answer(self, request: Request) -> Reply:
        return Reply(403)
