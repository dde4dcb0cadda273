"""The database and the shell of docs/tutorial.md."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from testbed import Postgres, Unavailable, unwind_on_sigterm

EXAMPLE = Path(__file__).parent.parent / "examples/tutorial"


def main() -> None:
    unwind_on_sigterm()
    with (
        Postgres("max_slot_wal_keep_size=1GB") as postgres,
        tempfile.TemporaryDirectory(prefix="tenon-tutorial-") as folder,
    ):
        shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
        postgres.execute("CREATE DATABASE shop")
        env = os.environ | {
            "PATH": f"{postgres.bin}{os.pathsep}{os.environ['PATH']}",
            "SHOP_DATABASE": postgres.uri("shop"),
            "PGHOST": postgres.host,
            "PGPORT": str(postgres.port),
            "PGUSER": postgres.user,
            "PGPASSWORD": postgres.password,
            "PGDATABASE": "shop",
            "PGCLIENTENCODING": "UTF8",
        }
        load = ["psql", "-Xq", "--set=ON_ERROR_STOP=1", "--file=setup.sql"]
        subprocess.run(load, cwd=folder, env=env, check=True)
        print("Postgres is running, and `psql` connects to it. `exit` deletes it.", flush=True)
        subprocess.run([os.environ.get("SHELL", "sh")], cwd=folder, env=env, check=False)


try:
    main()
except Unavailable as reason:
    sys.exit(f"error: {reason}")
