"""Which rows of a table belong to a measurement."""

from hierfeat.cells.cell import config_columns
from hierfeat.store.measurements import StoredMeasurement
from hierfeat.store.records import Record
from hierfeat.store.roles import rows_of
from hierfeat.store.table import table_of


def test_a_trainer_with_an_empty_table_of_arguments_finds_its_rows(cell):
    cells = [cell(f"trainer=end_to_end {x}") for x in ("trainer.lr=0.1", "trainer.lr=1", "noise=1")]
    table = table_of(
        Record(id=x.id, config=x.config, metrics={"test_mse": 1.0}, seconds=1.0) for x in cells
    )
    columns = config_columns(cells[0].config)
    settings = {key: x for key, x in columns.items() if key not in ("d", "n", "seed", "trainer.lr")}
    measurement = StoredMeasurement(settings, ("trainer.lr",), {}, "test_mse", 0.1, False)
    assert list(rows_of(table, measurement)) == list(table.frame["noise"] == 0)
