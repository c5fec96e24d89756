import csv
import shutil

import pytest

import pipeline


@pytest.fixture
def run(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


def read(file):
    with file.open(newline="", encoding="utf-8") as text:
        return list(csv.DictReader(text))


def write(file, rows):
    with file.open("w", newline="", encoding="utf-8") as text:
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def family(row):
    return row["id"].split("/")[0]


def fill_in(file):
    write(file, rows := [row | {"label": family(row)} for row in read(file)])
    return {row["id"]: row["label"] for row in rows}


def given(run):
    return {row["id"]: row["label"] for row in read(run / "classes.csv") if row["status"] == "given"}


def test_rounds_of_suggested_labels_classify_every_shape_and_change_no_descriptor(shapecluster, run):
    stored = [run / "descriptors.parquet", *(run / "model").iterdir(), run / "dataset/ledger.parquet"]
    before, sheet = [file.read_bytes() for file in stored], run / "to_label.csv"
    shapecluster("classify", run, "--suggest", 16)
    assert [list(row.items())[1:] for row in read(sheet)] == [[("label", "")]] * 16
    first = fill_in(sheet)
    assert "16 labels classified 80 other shapes" in shapecluster("classify", run, sheet).out
    rows = read(run / "classes.csv")
    assert list(rows[0]) == ["id", "label", "confidence", "status"] and len(rows) == 96
    assert sum(row["label"] == family(row) for row in rows) > 0.7 * 96

    collection = pipeline.open_run(run)
    assert list(first) == collection.suggest_labels(16)
    assert collection.classify(first)["label"].to_pylist() == [row["label"] for row in rows]
    shapecluster("classify", run, "--suggest", 8)
    second = fill_in(sheet)
    assert list(second) == collection.suggest_labels(8, first) and not second.keys() & first
    # Asking for more suggestions takes what was written into the sheet, rather than losing it.
    assert "Took 8 labels" in shapecluster("classify", run, "--suggest", 8).out
    assert given(run) == first | second
    assert [file.read_bytes() for file in stored] == before


def test_labels_add_up_until_a_fresh_start_and_guesses_never_become_labels(shapecluster, run, tmp_path):
    ids = pipeline.open_run(run).table["id"].to_pylist()
    (tmp_path / "a.csv").write_bytes(
        f"\ufeffID;Class\r\n{ids[0]};=Größe\r\n{ids[50]};b\r\nnone.stl;c\r\n".encode()
    )
    assert "none.stl" in shapecluster("classify", run, "a.csv").err
    rows = read(run / "classes.csv")
    rows[20]["label"] = "corrected"
    write(run / "classes.csv", rows)
    shapecluster("classify", run, run / "classes.csv")
    assert given(run) == {ids[0]: "'=Größe", ids[50]: "b", ids[20]: "corrected"}

    write(tmp_path / "b.csv", [{"id": ids[7], "label": "d"}])
    shapecluster("classify", run, "b.csv", "--fresh")
    assert given(run) == {ids[7]: "d"}
    shapecluster("classify", run, "--fresh")
    assert not (run / "classes.csv").exists()


def test_the_classes_follow_a_change_to_the_run(shapecluster, run, tmp_path):
    ids = pipeline.open_run(run).table["id"].to_pylist()
    write(tmp_path / "a.csv", [{"id": ids[row], "label": str(row)} for row in (0, 40, 80)])
    shapecluster("classify", run, "a.csv")
    pipeline.remove(run, ids[:2])
    assert given(run) == {ids[40]: "40", ids[80]: "80"} and len(read(run / "classes.csv")) == 94


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        ([], "", "--suggest 40"),
        (["40"], "", "write --suggest 40"),
        (["missing.csv"], "", "no such file"),
        (["a.csv"], "id,label\na.stl,\n", "holds no labels"),
        (["a.csv"], "id,label\na.stl,bolt\n", "names none of the shapes"),
        (["a.csv"], "id,label\na.stl,bolt\na.stl,nut\n", "both"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_recorded(shapecluster, run, tmp_path, arguments, content, cause):
    (tmp_path / "a.csv").write_text(content)
    assert cause in shapecluster("classify", run, *arguments, code=1).err
    assert not (run / "decisions").exists() and not (run / "classes.csv").exists()
