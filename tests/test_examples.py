"""What a newcomer tries first works."""

from support.process import ROOT, Tenon


def test_every_example_passes_the_offline_check(tenon: Tenon) -> None:
    examples = sorted(ROOT.glob("examples/*/*.yaml"))
    assert examples
    tenon.env |= {"SHOP_DATABASE": "postgres://tenon@localhost/shop"}
    for example in examples:
        tenon.spawn(tenon.binary, "check", example, "--offline").finish()


def test_the_quickstart_shows_enriched_rows_and_can_be_repeated(tenon: Tenon) -> None:
    warehouse = tenon.folder / "warehouse"
    tenon.env |= {"TENON_BIN": str(tenon.binary), "QUICKSTART_WAREHOUSE": str(warehouse)}
    for _ in range(2):
        assert "Harbour Bakery" in tenon.spawn(ROOT / "scripts/quickstart").finish().stdout
    assert (warehouse / "catalog.db").exists()
