import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from sweeps.errors import SweepError
from sweeps.readers import formats, read_table

pytestmark = pytest.mark.filterwarnings("ignore:.*(skipped as|row names)")

CLEAN = pd.DataFrame(
    {
        "sample": ["S1", "S2", "S3", "S4", "S5", "S6"],
        "site": ["Zürich", "Bern", "Genève", "Bern", "Bern", "Zürich"],
        "mass_µg": [1204.5, 980.25, 2310.0, 1500.75, 1999.5, 3020.125],
        "shift": [-0.458, 1.234, 0.5, -2.125, 0.75, 3.5],
        "moisture": [10.9, np.nan, 8.25, np.nan, 12.0, 9.5],
    }
)
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


SAVED = {
    "clean": CSV,
    "semicolons": CLEAN.to_csv(index=False, sep=";"),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "bars": CLEAN.to_csv(index=False, sep="|"),
    "aligned": CLEAN.to_string(index=False),
    "spaces after commas": CSV.replace(",", ", "),
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "decimal commas, quoted": CLEAN.to_csv(index=False, decimal=","),
    "decimal commas, spaces": CLEAN.to_csv(index=False, sep=" ", decimal=",", na_rep="?"),
    "thousands": CSV.replace("1204.5", '"1,204.5"'),
    "thousands, European": CLEAN.to_csv(index=False, sep=";", decimal=",").replace("1204,5", "1.204,5"),
    "typeset minus": CSV.replace("-", "−"),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "UTF-16": CSV.encode("utf-16"),
    "Windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CSV.replace("\n", "\r"),
    "declared separator": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "title": "Moisture survey, spring\n\n" + CSV,
    "padded title": "Moisture survey,,,,\nExported,2024,,,\n,,,,\n" + CSV,
    "title over spaces": "Moisture survey of 2024\n" + CLEAN.to_string(index=False),
    "commented header": "# " + CLEAN.to_csv(index=False, sep=" ", na_rep="nan"),
    "units": f"{HEADER}\n,,[µg],[nm],%\n{BODY}",
    "dashes for units": f"{HEADER}\n,,-,-,-\n{BODY}",
    "blank lines": "\n" + CSV.replace("\n", "\n\n,,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CSV.splitlines()),
    "blank ends left off": CSV.replace(",\n", "\n"),
    "other marks": CSV.replace(",\n", ",N/A\n"),
    "exports pasted together": CSV.replace("S4", f"{HEADER}\nS4"),
    "errors of a spreadsheet": CSV.replace(",\n", ",#DIV/0!\n", 1).replace(",\n", ",#WERT!\n"),
    "total and note": CSV + "Total,,11015,3.4,40.65\nMeasured in the spring,,,,\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(read, way):
    assert_frame_equal(read(SAVED[way]), CLEAN)


def test_other_formats_give_the_same_table(read, tmp_path):
    CLEAN.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    CLEAN.set_index("sample").to_parquet(tmp_path / "a.parquet")
    assert_frame_equal(read_table(tmp_path / "a.xlsx"), CLEAN)
    assert_frame_equal(read_table(tmp_path / "a.parquet"), CLEAN)
    assert_frame_equal(read(gzip.compress(CSV.encode()), "a.csv.gz"), CLEAN)
    kinds = ["string", "{Zürich,Bern,Genève}", "real", "numeric", "REAL"]
    head = "".join(f"@ATTRIBUTE {name} {kind}\n" for name, kind in zip(CLEAN, kinds, strict=True))
    assert_frame_equal(read(f"% note\n@relation r\n{head}@data\n" + BODY.replace(",\n", ",?\n")), CLEAN)


def test_libsvm_absent_means_zero(read):
    table = read("1.5 1:2 3:-1\n-2 2:0.5\nnan 1:1e-1\n", "a.txt")
    assert list(table) == ["target", "1", "2", "3"]
    np.testing.assert_array_equal(table, [[1.5, 2, 0, -1], [-2, 0, 0.5, 0], [np.nan, 0.1, 0, 0]])


def test_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="Cover", index=False)
        CLEAN.to_excel(book, sheet_name="Spring", index=False)
        CLEAN[::-1].to_excel(book, sheet_name="Autumn", index=False)
    first = [read_table(tmp_path / "a.xlsx", sheet=sheet)["sample"][0] for sheet in (None, "autumn", 3)]
    assert first == ["S1", "S6", "S6"]
    with pytest.raises(SweepError, match=r"no sheet 'Winter'.*Cover.*Spring.*Autumn"):
        read_table(tmp_path / "a.xlsx", sheet="Winter")


def test_names_match_in_any_case_and_wavelengths_by_value(read):
    table = read("ID,1100.0,1102.0,Fat\na,0.1,0.2,3\nb,0.3,0.1,4\n", columns=["fat", "1102"])
    assert table.to_dict("list") == {"Fat": [3, 4], "1102.0": [0.2, 0.1]}


@pytest.mark.parametrize("names", [range(1100, 1116, 2), range(8), np.linspace(4000, 400, 8).round(1)])
def test_a_header_of_numbers_is_a_header_and_a_rising_row_is_not(read, names):
    spectra = pd.DataFrame(np.random.default_rng(0).uniform(size=(12, 8)).cumsum(axis=1), columns=names)
    assert list(read(spectra.to_csv(index=False))) == list(map(str, names))
    np.testing.assert_array_equal(read(spectra.to_csv(index=False, header=False)), spectra)


def test_a_stray_word_in_read_table_names_both_cures(read):
    with pytest.raises(SweepError, match=r"--missing 'x' .* --text 'a'"):
        read("a,b\n1,2\nx,3\n4,5\n")


def test_a_first_row_with_few_values_is_kept(read):
    assert read("id,a,b,y\nS1,,,\nS2,1,2,3\nS3,2,1,\nS4,,,\n")["id"].tolist() == ["S1", "S2", "S3", "S4"]


def test_marks_that_are_numbers_match_by_value(read):
    table = read("a;b\n-200,0;1,5\n2,5;-200\n3;lost\n", missing=[-200, "LOST"])
    np.testing.assert_array_equal(table, [[np.nan, 1.5], [2.5, np.nan], [3, np.nan]])


def test_the_decimal_mark_of_other_columns_settles_a_doubt(read):
    assert read("a;b\n1.234;0,5\n987;1,5\n")["a"].tolist() == [1234, 987]
    assert read("a;b\n1,234;5\n2,500;6\n", decimal=",")["a"].tolist() == [1.234, 2.5]


def test_text_columns_keep_their_spelling(read):
    assert read("id,y\n007,1\n008,2\n9b,3\n", text=["id"])["id"].tolist() == ["007", "008", "9b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("2310.0", "broken"), r"line 4, column 'mass_µg': 'broken' is not a number"),
        ("x,y\n1,2.5\n2,3.5\n3,4.5\n" + "4,pending\n" * 9, r"line 5, column 'y': 'pending'.*8 more"),
        ("1.5,oops,2.5\n1.1,2.2,2.9\n1.9,2.4,2.1\n1.4,2.8,2.3\n", r"line 1, column '2': 'oops'"),
        (CSV.replace("2310.0", "inf"), r"line 4.*infinite"),
        ("a;b\n1,234;5\n2,500;6\n", r"line 2, column 'a'.*--decimal"),
        ("a;b\n1.234;5\n987;6\n", r"line 2, column 'a'.*--decimal"),
        ("a,b\n5%,1\n0.06,2\n7%,3\n", r"line 3.*mixes percentages"),
        (CSV.replace("980.25", "980,25"), r"Line 3 has 6 cells, but the table has 5"),
        (CSV.replace("2310.0,", ""), r"Line 4 has 4 cells"),
        ("a b y\n1 2 3\n4 5\n6 7 8\n9 1 2\n", r"Line 3 has 2 cells.*write \?"),
        (CSV.replace("S3", '"S3'), r"Line 4.*never closed"),
        ("a,b,c\nd,e,f\n1,2,3\n4,5,6\n7,8,0\n", r"line 1 or line 2.*--header"),
        (HEADER, "no rows"),
        ("\n\n", "empty"),
        (bytes(range(256)), "not Excel, Parquet, or text"),
        (b"PK\x03\x04 cut short", r"Cannot read data\.csv"),
        (b"PAR1 cut short", r"Cannot read data\.csv"),
    ],
)
def test_a_flaw_or_a_doubt_is_named(read, content, message):
    with pytest.raises(SweepError, match=message):
        read(content)


def test_options_settle_what_the_file_does_not(read):
    assert list(read("a,b,c\nd,e,f\n1,2,3\n4,5,6\n", header=2)) == ["d", "e", "f"]
    assert list(read("имя,вес\nа,1\nб,2\n".encode("cp1251"), encoding="cp1251")) == ["имя", "вес"]
    assert list(read("a:b\n1:2\n", separator=":")) == ["a", "b"]


def test_skipped_lines_are_told(read):
    with pytest.warns(UserWarning, match=r"line 1 \('Moisture survey'\).*statistic.*line 10 \('Total'\)"):
        read(SAVED["title"] + "Total,,11015.125,3.401,40.65\n")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", ["n/a,n/a", "-,-", ",", "#DIV/0!,?"])
@pytest.mark.parametrize(
    "ids",
    [[f"Sample {i}" for i in range(6)], ["red clay", "loam", "silt", "sand", "fine gravel", "peat moss"]],
)
def test_a_first_or_last_sample_without_values_is_kept(read, ids, values):
    cells = [values, "1.5,2", "2.5,7", "0.5,3", "4.5,1", values]
    assert (
        read("id,a,b\n" + "".join(f"{id},{row}\n" for id, row in zip(ids, cells, strict=True))).id.tolist()
        == ids
    )


@pytest.mark.parametrize("name", ["T °C", "µg/L", "Å", "δ13C", "cm⁻¹", "½", "Ω", "coding: cp1252 é", "Na"])
@pytest.mark.parametrize("rows", [3, 400])
def test_valid_utf8_is_utf8(read, name, rows):
    assert list(read(f"id,{name}\n" + "".join(f"S{i},{i}.5\n" for i in range(rows)))) == ["id", name]


def test_a_made_up_name_is_never_a_real_columns(read):
    table = read("Fe,Fe,Fe (2),,column 4\n0.1,0.2,0.3,0.4,0.5\n1.1,1.2,1.3,1.4,1.5\n")
    assert table.iloc[0].to_dict() == {
        "Fe": 0.1,
        "Fe (3)": 0.2,
        "Fe (2)": 0.3,
        "column 4 (2)": 0.4,
        "column 4": 0.5,
    }


@pytest.mark.parametrize("word", ["None", "-", "Na", "NA", "null"])
def test_a_common_word_is_a_category_although_it_marks_gaps_among_numbers(read, word):
    table = read("wash,y\n" + f"{word},1.5\nacid,{word}\nbase,2.5\n" * 4)
    assert table.wash.tolist() == [word, "acid", "base"] * 4
    assert table.y.isna().sum() == 4


@pytest.mark.parametrize(("word", "y", "gaps"), [("NA", 1, 1), ("?", 1, 1), ("-", "-", 1), ("None", 1, 0)])
def test_a_rare_word_is_a_gap_if_the_file_writes_gaps_so(read, word, y, gaps):
    assert read(f"wash,y\nacid,{y}\n{word},3\n" + "acid,1.5\nbase,2.5\n" * 6).wash.isna().sum() == gaps


def test_words_that_all_look_like_gaps_are_categories(read):
    assert read("salt,y\nNone,1\nNa,2\nNone,4\n").salt.tolist() == ["None", "Na", "None"]


def test_none_is_a_level_of_codes_taken_as_text(read):
    assert read("dose,y\nNone,1\n1,2\n2,4\nNone,3\n", text="dose").dose.tolist() == ["None", "1", "2", "None"]


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("values", [CLEAN.iloc[:, 2:4], CLEAN.iloc[:, 2:4].abs().astype(int)])
@pytest.mark.parametrize("names", [list("123456"), list(CLEAN["sample"])])
def test_row_names_have_no_header_cell(read, separator, values, names):
    text = values.set_axis(names).to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    assert_frame_equal(read(text).iloc[:, 1:], values.astype(float))


@pytest.mark.parametrize(
    "content",
    [
        "a,b,y,\n1,4,3,5\n2,9,2,\n3,1,7,25\n",
        "a,y,,b\nS1,3,5,0.5\nS2,2,,0.7\nS3,7,25,0.1\n",
        "y,site,\n3,5,Bern\n2,75,Basel\n7,25,Bern\n",
        "id,b,y\n1,4,3,5\n2,9,2,0\n3,1,7,25\n",
        "id,b,y\nS1,4,3,5\nS2,9,2\nS3,1,7,25\n",
        "id,y,note\nS1,3,5,\nS2,9,\nS3,1,25,\nS4,1,75,\n",
        "id,b,y\n1,4,3,5\n2,9,2,1\n3,1,7\n4,2,6,5\n",
    ],
)
def test_a_split_decimal_comma_is_refused(read, content):
    with pytest.raises(SweepError, match="decimal comma"):
        read(content)


def test_size_is_limited_after_decompression_too(read, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 2**20)
    with pytest.raises(SweepError, match="limit of 1 MB"):
        read(gzip.compress(b"1,2\n" * 2**19), "a.csv.gz")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.integers(0, 999),
    st.tuples(st.integers(3, 40), st.integers(2, 60)),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), ("\t", "."), (" ", "."), (" ", ",")]),
    st.booleans(),
)
def test_numbers_come_back_exactly(tmp_path_factory, seed, shape, marks, header):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape[1])
    values[1:, -1][rng.uniform(size=shape[0] - 1) < 0.5] = np.nan
    file = tmp_path_factory.mktemp("exact") / "a.txt"
    frame = pd.DataFrame(values).add_prefix("x")
    frame.to_csv(file, index=False, header=header, sep=marks[0], decimal=marks[1], na_rep="NA")
    np.testing.assert_array_equal(read_table(file), values)
