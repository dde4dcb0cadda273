"""The token that Kubernetes mounts into a pod, and replaces from time to time."""

import uuid

from support.process import Tenon


class TokenFile:
    """It is replaced after each use, and only the last two tokens are good."""

    def __init__(self, tenon: Tenon) -> None:
        self._tenon = tenon
        self._tokens: list[str] = []
        self._replace()

    def accepts(self, token: str | None) -> bool:
        if is_good := token in self._tokens[-2:]:
            self._replace()
        return is_good

    def _replace(self) -> None:
        token = f"identity-{uuid.uuid4()}"
        self._tokens.append(token)
        self._tenon.secrets.append(token)
        self.path = self._tenon.write("identity-token", token)
