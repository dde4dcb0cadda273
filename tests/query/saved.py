"""Orders and customers in files, for queries that need no server."""

from support.process import Tenon
from support.specs import Spec, pipeline

from .shop import entry

COLUMNS = {"id": "long", "customer_id": "long", "quantity": "int", "status": "string"}
CUSTOMERS = {"uri": "customers.csv", "columns": {"id": "long", "name": "string", "email": "string"}}
IGNORED = {"onChange": "ignore"}
HEADER = "id,customer_id,quantity,status\n"


def save_customers(tenon: Tenon, rows: str = "1,Ada,ada@example.com\n2,Bo,\n") -> None:
    tenon.write("customers.csv", f"id,name,email\n{rows}")


def save_orders(
    tenon: Tenon, rows: str = "1,1,2,paid\n2,2,0,new\n3,9,4,paid\n4,1,5,test\n"
) -> None:
    tenon.write("orders.csv", HEADER + rows)


def save(tenon: Tenon) -> None:
    save_orders(tenon)
    save_customers(tenon)


def appended(target: str, query: str | Spec, **settings: object) -> Spec:
    return entry(target, query, source="orders.csv", columns=COLUMNS) | settings


def upserted(target: str, query: str | Spec, **settings: object) -> Spec:
    return appended(target, query, primaryKey=["id"], **settings)


def from_files(sink: Spec, *tables: Spec, **references: Spec) -> Spec:
    spec = pipeline({"kind": "file"}, sink, *tables)
    return spec | {"references": {"customers": CUSTOMERS} | references}
