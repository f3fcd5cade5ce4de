import numpy as np
import pandas as pd
import pytest

from sweeps.errors import SweepError
from sweeps.readers import ReadOptions, open_samples, open_table, read_table

IDS = [f"S{i}" for i in range(1, 9)]
SPECTRA = pd.DataFrame(np.random.default_rng(0).uniform(size=(8, 30)).round(4), IDS, range(1100, 1160, 2))
FAT = [3.5, np.nan, 4.25, np.nan, np.nan, 2.5, np.nan, np.nan]
LAB = "Probe;fat;water\ns6;2,5;1\nS1 ;3,5;2\nS99;7,5;3\nS3;4,25;4\n"


@pytest.fixture
def opened(tmp_path):
    def opened(samples, lab=None, **options):
        (tmp_path / "scans.csv").write_text(samples)
        (tmp_path / "lab.csv").write_text(lab or "")
        return open_samples(
            tmp_path / "scans.csv", ["fat"], ReadOptions(), lab and tmp_path / "lab.csv", **options
        )

    return opened


def check(table):
    np.testing.assert_array_equal(table.numbers("fat"), FAT)
    np.testing.assert_array_equal(np.transpose([table.numbers(str(nm)) for nm in SPECTRA]), SPECTRA)


@pytest.mark.parametrize("id", [None, "probe", "sample"])
@pytest.mark.parametrize("turned", [False, True])
def test_lab_values_join_by_id_and_the_unmatched_are_named(opened, id, turned):
    table = opened(
        SPECTRA.T.to_csv(index_label="nm") if turned else SPECTRA.to_csv(index_label="sample"), LAB, id=id
    )
    check(table)
    assert (table.verbatim(table.id).tolist(), table.lookup("water")) == (IDS, None)
    assert table.notes[-2].endswith("only in lab.csv, and so left out: S99")
    assert table.notes[-1].endswith("S2, S4, S5, S7, S8")


def test_repeat_scans_share_a_value_and_row_numbers_are_no_ids(opened):
    scans = ",id,x\n0,007,0.5\n1,007,0.6\n2,008,0.9\n3,010,0.1\n"
    table = opened(scans, ",id,fat,batch\n0,10,2.5,b\n1,7,3.5,a\n2,7,3.5,a\n", also=["batch"])
    np.testing.assert_array_equal(table.numbers("fat"), [3.5, 3.5, np.nan, 2.5])
    assert table.words("batch").fillna("").tolist() == ["a", "a", "", "b"]


def test_numbered_samples_in_columns(opened):
    check(opened(SPECTRA.set_axis(range(1, 9)).T.to_csv(index_label="nm"), "no,fat\n6,2.5\n1,3.5\n3,4.25\n"))


def test_the_lab_fills_the_gaps_of_the_files_own_column(opened):
    table = opened("id,x,Fat\na,0.5,1.5\nb,0.7,\nc,0.2,4\n", "id,fat\nb,2.5\nc,4\n")
    assert table.numbers("Fat").tolist() == [1.5, 2.5, 4]


@pytest.mark.parametrize(
    ("lab", "message"),
    [
        ("id,fat\nx,1.5\ny,2.5\n", "share no ids.*a, b, c.*x, y"),
        ("id,fat\nb,1.5\nc,2.5\nb,1.7\n", "line 4.*different value for b"),
        ("id,fat\na,1.7\nb,2.5\n", "line 2.*has 1.5, but lab.csv has 1.7"),
        ("no,id,fat\n1,c,1.5\n2,b,2.5\n", "could be joined on.*--id"),
        ("id,fat\nc,2.5\nb,<LOD\na,1.5\n", "lab.csv, line 3.*not a number"),
    ],
)
def test_a_doubtful_join_is_refused(opened, lab, message):
    with pytest.raises(SweepError, match=message):
        opened("no,id,x,fat\n1,a,0.5,1.5\n2,b,0.7,\n3,c,0.2,\n", lab)


def test_the_lab_may_be_another_sheet(tmp_path):
    with pd.ExcelWriter(file := tmp_path / "a.xlsx") as book:
        SPECTRA.T.to_excel(book, sheet_name="scans")
        pd.DataFrame({"id": IDS, "fat": FAT}).dropna().to_excel(book, sheet_name="lab", index=False)
    check(open_samples(file, ["fat"], ReadOptions(), file))


@pytest.mark.parametrize("title", ["", "Scans of May\n\n"])
@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("names", [IDS, list(range(101, 109))])
def test_samples_in_columns_are_found_by_where_the_target_stands(opened, title, first, names):
    frame = SPECTRA.set_axis(names)
    frame.insert(0 if first else 30, "fat", FAT)
    turned = pd.concat([frame.T, frame.T.agg(["sum"])]) if title else frame.T
    table = opened(title + turned.to_csv(sep=";", decimal=",", index_label="nm"))
    assert len(table.names) == 32
    check(table)
    assert table.verbatim(table.id).tolist() == list(map(str, names))


def test_a_file_to_predict_is_turned_by_its_features_and_any_file_on_request(tmp_path):
    SPECTRA.T.to_csv(file := tmp_path / "a.csv")
    assert len(open_table(file, wanted=["1100", "1102.0"])) == 8
    np.testing.assert_array_equal(read_table(file, transpose=True).set_index("sample"), SPECTRA)
    file.write_text(file.read_text().replace("1102,", "1102,0.5,"))
    with pytest.raises(SweepError, match="Line 3 has 10 cells"):
        read_table(file, transpose=True)


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        ("no,a,b\n1,0.5,2\n2,1.5,7\n3,2.5,1\n", ["2", "3"]),
        ("analyte,value\nfat,1.5\nash,2\nfat,3.5\n", ["fat"]),
    ],
)
def test_row_numbers_and_repeated_words_turn_no_file(tmp_path, content, wanted):
    (tmp_path / "a.csv").write_text(content)
    assert open_table(tmp_path / "a.csv", wanted=wanted).names == content.split()[0].split(",")
