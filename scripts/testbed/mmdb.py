"""MaxMind databases, written by a library that shares no code with Tenon's reader."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmdb_writer import MMDBWriter
from netaddr import IPSet


def city_record(country: str, city: str) -> dict[str, Any]:
    """In the shape of a record of GeoIP2 City."""
    return {"city": {"names": {"en": city}}, "country": {"iso_code": country}}


def write_mmdb(path: Path, networks: Iterable[tuple[str, dict[str, Any]]]) -> None:
    """A network comes before those inside it. The file appears whole."""
    writer = MMDBWriter(ip_version=6, ipv4_compatible=True)
    for network, record in networks:
        writer.insert_network(IPSet([network]), record)
    unfinished = path.with_name(f".{path.name}")
    writer.to_db_file(str(unfinished))
    unfinished.rename(path)
