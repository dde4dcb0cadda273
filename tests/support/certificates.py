"""Certificates of the kinds that people make with `openssl`."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

REMOTE = "127.1"
"""The C library reads this as 127.0.0.1 without a lookup. To Tenon it is a name like any other."""

AUTHORITY = "basicConstraints=critical,CA:TRUE"
FOR_REMOTE = f"subjectAltName=DNS:{REMOTE}"
P256 = "ec -pkeyopt ec_paramgen_curve:P-256"


@dataclass(frozen=True)
class Certificate:
    file: Path
    key: Path


def issue(
    file: Path,
    common_name: str,
    *extensions: str,
    by: Certificate | None = None,
    key: str = P256,
    signing: str = "",
    days: int = 2,
) -> Certificate:
    """Self-signed, unless `by` signs it. With no extensions, OpenSSL 3.0 makes version 1."""
    made = Certificate(file, file.with_suffix(".key"))
    request = ["req", "-new", "-nodes", "-subj", f"/CN={common_name}", "-keyout", made.key]
    signer = ["-CA", by.file, "-CAkey", by.key] if by else ["-signkey", made.key]
    sign = ["x509", "-req", "-days", str(days), "-out", file, *signer, *signing.split()]
    if extensions:
        settings = file.with_suffix(".cnf")
        settings.write_text("\n".join(extensions))
        sign += ["-extfile", settings]
    openssl(*sign, stdin=openssl(*request, "-newkey", *key.split()))
    return made


def openssl(*arguments: str | Path, stdin: bytes = b"") -> bytes:
    done = subprocess.run(["openssl", *arguments], input=stdin, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
