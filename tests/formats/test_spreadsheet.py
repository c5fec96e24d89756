import csv

from pipeline.formats.spreadsheet import write_csv
from pipeline.storage import Location


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+a", "-a", "@a", " =a", "\ta"]
    write_csv(
        Location.of(tmp_path / "a.csv"), ["id", "value"], [(name, -1.5) for name in [*names, 'a,"b"\n=c']]
    )
    with open(tmp_path / "a.csv", newline="") as file:
        _, *rows = csv.reader(file)
    assert rows == [[f"'{name}", "-1.5"] for name in names] + [['a,"b"\n=c', "-1.5"]]
