import pytest

from support.database import Database
from support.lake import Lake
from support.specs import Spec, step


@pytest.fixture
def parcels(db: Database, lake: Lake) -> Spec:
    """Four parcels, of which three have a depot. It has not been run."""
    db.create_depots((7, "north"), (8, "south"))
    db.create_parcels((1, 7), (2, 8), (3, 7), (4, 99))
    return db.pipeline(lake.sink, db.table("parcel", step(db.reference())))
