"""pyiceberg on Arrow's clients of GCS and Azure.

The catalog has a client of neither, and keeps the metadata files of such tables on its own disk.
"""

import re
import uuid
from datetime import timedelta

import pyarrow as pa
import pyarrow.fs
from pyiceberg.catalog import rest
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from pyiceberg.typedef import EMPTY_DICT, Properties

from support.lake import Lake
from support.wait import DEADLINE_SECONDS
from testbed import Azurite, Gcs, RestCatalog


class AzureFileIO(PyArrowFileIO):
    """Arrow wants the container alone, where a location has `container@host`."""

    @staticmethod
    def parse_location(location: str, properties: Properties = EMPTY_DICT) -> tuple[str, str, str]:
        return PyArrowFileIO.parse_location(re.sub(r"@[^/]+", "", location, count=1), properties)


class WholeFile(PyArrowFile):
    """Read in one go, since a download that is left open blocks the GCS emulator."""

    def open(self, seekable: bool = True) -> pa.BufferReader:
        with super().open(seekable=False) as stream:
            return pa.BufferReader(stream.read())


class GcsFileIO(PyArrowFileIO):
    def new_input(self, location: str) -> WholeFile:
        client = pyarrow.fs.GcsFileSystem(
            anonymous=True,
            scheme="http",
            endpoint_override=self.properties["gcs.address"],
            retry_time_limit=timedelta(seconds=DEADLINE_SECONDS),
        )
        return WholeFile(location, location.removeprefix("gs://"), client)


def azure_lake(catalog: RestCatalog, azurite: Azurite) -> Lake:
    properties = {
        "py-io-impl": f"{__name__}.{AzureFileIO.__name__}",
        "adls.account-name": azurite.account,
        "adls.account-key": azurite.key,
    }
    for api in ("blob", "dfs"):
        properties[f"adls.{api}-storage-authority"] = f"{azurite.host}:{azurite.port}"
        properties[f"adls.{api}-storage-scheme"] = "http"
    return _lake(catalog, properties)


def gcs_lake(catalog: RestCatalog, gcs: Gcs) -> Lake:
    io = f"{__name__}.{GcsFileIO.__name__}"
    return _lake(catalog, {"py-io-impl": io, "gcs.address": f"{gcs.host}:{gcs.port}"})


def _lake(catalog: RestCatalog, properties: dict[str, str]) -> Lake:
    def connect() -> rest.RestCatalog:
        return rest.RestCatalog("rest", **catalog.pyiceberg_properties, **properties)

    return Lake(catalog.sink, f"lake_{uuid.uuid4().hex[:8]}", connect)
