"""Tables in Azure's storage, with a key of the account or with signatures that expire.

Every spec here has credentials: without any, Azure's chain would end at the metadata service.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, quote

import pytest
import requests

from iceberg.feed import Feed, parcels
from iceberg.stream import Stream
from support.lake import Lake
from support.process import FAILED, Tenon
from support.relay import Request
from support.specs import Spec
from testbed import Azurite, OAuth, RestCatalog

from .entra import TENANT, Entra
from .gateway import Gateway
from .readers import azure_lake
from .workloads import outlast_credentials, upsert_compact_and_expire

HOST = f"{Azurite.account}.dfs.core.windows.net"


@pytest.fixture
def catalog(open_catalog: RestCatalog) -> RestCatalog:
    return open_catalog


@pytest.fixture
def lake(catalog: RestCatalog, gateway: Gateway, azurite: Azurite) -> Lake:
    gateway.root = f"abfss://{azurite.container}@{HOST}"
    return azure_lake(catalog, azurite)


def sas_token(tenon: Tenon, azurite: Azurite, seconds: int) -> tuple[str, datetime]:
    expiry = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=seconds)
    token = azurite.sas_token(expiry)
    [signature] = parse_qs(token)["sig"]
    tenon.secrets += [signature, quote(signature), quote(signature, safe="")]
    return token, expiry


def test_a_table_is_kept_with_the_accounts_key(
    tenon: Tenon, feed: Feed, lake: Lake, azurite: Azurite
) -> None:
    feed.sink["properties"] = {
        f"adls.connection-string.{azurite.account}": azurite.endpoint,
        "adls.auth.shared-key.account.name": azurite.account,
        "adls.auth.shared-key.account.key": azurite.key,
    }
    upsert_compact_and_expire(tenon, feed, lake)


def test_a_connection_string_serves_a_location_of_the_blob_service(
    feed: Feed, lake: Lake, gateway: Gateway, azurite: Azurite
) -> None:
    gateway.root = f"wasbs://{azurite.container}@{azurite.account}.blob.core.windows.net"
    feed.sink["properties"] = {"adls.connection-string": azurite.connection_string}
    feed.commit(*parcels([1]))
    assert lake.rows("parcel") == feed.rows


def test_a_run_outlasts_the_signatures_that_the_catalog_vends(
    tenon: Tenon, stream: Stream, lake: Lake, gateway: Gateway, azurite: Azurite
) -> None:
    vended = []

    def vend(_: Request, location: str) -> Spec:
        token, expiry = sas_token(tenon, azurite, seconds=3)
        vended.append(token)
        config = {
            f"adls.sas-token.{HOST}": token,
            f"adls.sas-token-expires-at-ms.{HOST}": str(int(expiry.timestamp()) * 1000),
        }
        return {"storage-credentials": [{"prefix": location, "config": config}]}

    def latest() -> Callable[[], bool]:
        blob = f"{azurite.endpoint}/{azurite.container}/any?{vended[-1]}"
        return lambda: requests.get(blob).status_code == 403

    gateway.with_table = vend
    stream.sink["properties"] = {f"adls.connection-string.{HOST}": azurite.endpoint}
    outlast_credentials(stream, lake, latest)


def test_a_signature_in_the_spec_that_has_expired_stops_the_run_and_is_not_printed(
    tenon: Tenon, feed: Feed, azurite: Azurite
) -> None:
    token, _ = sas_token(tenon, azurite, seconds=-60)
    feed.sink["properties"] = {"adls.connection-string": azurite.endpoint, "adls.sas-token": token}
    assert "trying again" not in feed.commit(*parcels([1]), status=FAILED).stderr


def test_a_service_principal_logs_in_with_its_secret(
    tenon: Tenon, feed: Feed, lake: Lake, azurite: Azurite
) -> None:
    with Entra(azurite) as entra:
        tenon.env["AZURE_AUTHORITY_HOST"] = entra.endpoint
        tenon.secrets.append(entra.token)
        feed.sink["properties"] = {
            "adls.connection-string": f"{entra.endpoint}/{azurite.account}",
            "adls.tenant-id": TENANT,
            "adls.client-id": OAuth.client_id,
            "adls.client-secret": OAuth.client_secret,
        }
        feed.commit(*parcels([1]))
    assert lake.rows("parcel") == feed.rows
