"""Text files as people save them: the clean file's result, or a message that names the setting."""

import gzip

import pytest

from recsys_spark import limits
from recsys_spark.config.inputs import RelationInput
from recsys_spark.errors import InputError

BODY = "007,Café,4.5,2024-01-02\n7,Tea,3,2024-03-04\n"
CLEAN = f"user,item,rating,time\n{BODY}"
EXPECTED = [("007", "Café", 4.5, 1704153600), ("7", "Tea", 3, 1709510400)]
NAMES = ["user", "item", "rating", "time"]
CATEGORY = {"kind": RelationInput, "source": "item", "target": "category"}


def with_times(first, second):
    return CLEAN.replace("2024-01-02", first).replace("2024-03-04", second)


SAME = {
    "BOM, CRLF, capitals": ('\ufeff"USER",Item,RATING,Time\r\n' + BODY.replace("\n", "\r\n"), {}),
    "empty rows": (",,,\n\n" + CLEAN.replace("\n", "\n,,,\n \n"), {}),
    "blanks around cells": (CLEAN.replace(",", " , ").replace("Tea", '" Tea\u00a0"'), {}),
    "files joined end to end": (CLEAN.replace("\n7,", "\nuser,item,rating,time\n7,"), {}),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {"separator": ";", "decimal": ","}),
    "double colons": (BODY.replace(",", "::"), {"separator": "::", "names": NAMES}),
    "aligned": (CLEAN.replace(",", "  \t").replace("\n", " \n "), {"separator": "whitespace"}),
    "no header": (BODY, {"header": False, "columns": {name: f"_c{place}" for place, name in enumerate(NAMES)}}),
    "title": ("Export,of,May,2024\n\nby Ann\n" + CLEAN, {"skip_lines": 3}),
    "Windows": (CLEAN.encode("cp1252"), {"encoding": "Windows-1252"}),
    "Excel's Unicode text": (CLEAN.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16", "file": "a.tsv"}),
    "gzip": (gzip.compress(CLEAN.encode()), {"file": "a [1].csv.gz"}),
    "Unix times": (with_times("1704153600", "1709510400000"), {}),
    "ISO times": (with_times("2024-01-02T01:00:00+01:00", "2024/03/04 00:00"), {}),
    "day first": (with_times("02/01/2024", "04/03/2024"), {"time_format": "dd/MM/yyyy"}),
    "ids as numbers": (CLEAN.replace("\n7,", "\n7.0,"), {"ids": "numbers"}),
    "stray quote": (CLEAN.replace("time", "time,note").replace("02\n", '02,"a\n').replace("04\n", "04,b\n"), {}),
    "line break in a cell": (CLEAN.replace("\n", ',"a\nb"\n'), {}),
}


@pytest.mark.parametrize(("content", "settings"), SAME.values(), ids=SAME)
def test_gives_the_clean_result(read, content, settings):
    found = read(content, **settings)
    assert (found.good, found.bad) == (EXPECTED, [])


REFUSED = {
    "semicolons": (CLEAN.replace(",", ";"), {}, 'separator = ";"'),
    "tabs": (CLEAN.replace(",", "\t"), {}, 'separator = "\\t"'),
    "spaces": (CLEAN.replace(",", " "), {}, 'separator = "whitespace"'),
    "title": ("Export\n" + CLEAN, {}, "skip_lines = 1"),
    "no header": (BODY, {}, "names = "),
    "header and names": (CLEAN, {"names": NAMES}, "header = true"),
    "too few names": (BODY, {"names": NAMES[:2]}, "`names` has 2"),
    "Windows": (CLEAN.encode("cp1252"), {}, 'encoding = "windows-1252"'),
    "UTF-16": (CLEAN.encode("utf-16"), {}, 'encoding = "utf-16"'),
    "repeated name": ("user,item,User\n1,2,3\n", {}, "two columns called 'user'"),
    "misspelt column": (CLEAN.replace("item", "itme"), {}, "did you mean 'itme'?"),
    "misspelt optional column": (CLEAN.replace("rating", "ratings"), {}, 'rating = "ratings"'),
    "misspelt mapping": (CLEAN, {"columns": {"time": "tmie"}}, "did you mean 'time'?"),
    "misspelt filter": (CLEAN, {"filter": "ratng > 1"}, "did you mean 'rating'?"),
    "bad SQL": (CLEAN, {"liked": "rating >"}, "liked: Syntax error"),
    "no condition": (CLEAN, {"liked": "rating"}, "true or false"),
    "rating and weight": ("user,item,rating,weight\n1,2,3,4\n", {}, "keep one"),
    "empty": ("", {}, "input.csv is empty"),
    "header only": ("user,item\n", {}, "input.csv has no rows"),
    "spreadsheet": (b"PK\x03\x04", {"file": "a.xlsx"}, "save it as CSV"),
    "endless line": ("x" * (limits.LINE_LENGTH + 1), {}, "limit of 1,000,000"),
    "unclosed quote": ('user,item\n1,"a\n2,b\n3,c\n', {"multiline": True}, "close the quote"),
}


@pytest.mark.parametrize(("content", "settings", "cure"), REFUSED.values(), ids=REFUSED)
def test_refusal_is_one_line_with_the_cure(read, content, settings, cure):
    with pytest.raises(InputError) as refusal:
        read(content, **settings)
    assert cure in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_bad_rows_are_rejected_with_file_and_reason(read):
    causes = {
        ",a,1,2024-01-01": "user is empty",
        "u,a,NaN,2024-01-01": "'NaN' is not a number",
        "u,a,inf,2024-01-01": "'inf' is not a number",
        "u,a,five,2024-01-01": "'five' is not a number",
        'u,a,"4,5",2024-01-01': 'decimal = ","',
        "u,a,1,": "time is empty",
        "u,a,1,2024-02-30": "time_format",
        "u,a,1,01/02/2024": "time_format",
        "u,a,1,2024": "time_format",
        "u,a,1,20240131": "time_format",
        "u,a,1,45321": "time_format",
        "u,a,1,12:30": "time_format",
        "1.0,a,1,2024-01-01": 'ids = "numbers"',
        "1.23E+11,a,1,2024-01-01": "spreadsheet",
        "u,a,1": "does not have 4 cells",
        "u,a,4,5,2024-01-01": "does not have 4 cells",
        f"{'u' * (limits.ID_LENGTH + 1)},a,1,2024-01-01": "limit of 512",
    }
    found = read(CLEAN + "\n".join(causes))
    assert found.good == EXPECTED
    for reason, cause in zip(found.reasons, causes.values(), strict=True):
        assert reason.startswith("input.csv: ")
        assert cause in reason
    assert found.bad[3].row == '{"user":"u","item":"a","rating":"five","time":"2024-01-01"}'


def test_grouped_thousands_are_never_read_as_fractions(read):
    found = read("user;item;weight\n1;a;1.250\n1.000;a;1\n2.0;a;0.125\n", separator=";", ids="numbers")
    assert (found.good, len(found.bad)) == ([("2", "a", 0.125)], 2)


def test_ids_are_spelled_as_written(read):
    ids = ["007", "7", "é", "NA", "null", "4294967297", "Aa", "BB", "1.0", "'; DROP", "=1+1"]
    found = read("user,item\n" + "".join(f"{user},7\n" for user in ids), ids="text")
    assert found.good == sorted((user, "7") for user in ids)


def test_files_of_a_folder_may_order_their_columns_differently(read, tmp_path):
    for name, text in {"a": "user,item\nu1,i1\n", "b": "Item,user\ni2,u2\ni3,\n", "c": "user,item\nu4,i4\n"}.items():
        (tmp_path / f"day={name}").mkdir()
        (tmp_path / f"day={name}" / f"{name}.csv").write_text(text)
    (tmp_path / "_SUCCESS").write_text("done")
    found = read(path=tmp_path, filter="day < 'c'")
    assert (found.good, found.reasons) == ([("u1", "i1"), ("u2", "i2")], ["b.csv: user is empty"])
    assert read(path=tmp_path / "day=[ac]" / "*.csv").good == [("u1", "i1"), ("u4", "i4")]

    (tmp_path / "day=c" / "d.csv").write_text("user,item,rating\nu,i,1\n")
    with pytest.raises(InputError, match="has the column 'rating'"):
        read(path=tmp_path)


def test_delimited_cells_give_one_row_per_value(read):
    text = "item,category\n1,Action | Comedy|\n2,\n3,Drama\n4,a,b\n"
    found = read(text, **CATEGORY, split="|")
    assert (found.good, len(found.bad)) == ([("1", "Action"), ("1", "Comedy"), ("3", "Drama")], 1)
    assert 'split = "|"' in read(text, **CATEGORY).reasons[0]


def test_conditions_compare_text_as_numbers(read):
    found = read(
        "User ID,item,stars,price,event\n01,a,4.5,9.99,buy\n02,a,3.5,1,\n03,a,5,20,buy\n04,a,five,1,buy\n",
        columns={"user": "User ID", "item": "concat(item, price)", "rating": "stars"},
        filter="price < 10 and stars > 1",
        liked="rating > 4",
        seen="event = 'buy'",
    )
    assert found.good == [("01", "a9.99", 4.5, True, True), ("02", "a1", 3.5, False, False)]
    assert found.reasons == ["input.csv: rating 'five' is not a number"]


def test_an_open_quote_cannot_swallow_the_rows_below_it(read):
    content = 'user,item,note\na,x,"two\nlines"\nb,x,"open\nc,x,fine\nd,x,fine\n'
    with pytest.raises(InputError, match="close the quote, or set multiline = true"):
        read(content)
    assert len(read(content, multiline=True).good) == 2
