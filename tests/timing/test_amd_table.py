import re

import pytest

from mxfp4_bundle.base.aiter_tables import TunedGemm, read_tuned
from mxfp4_bundle.base.errors import InputError

HEADER = "cu_num,M,N,K,splitK,us,kernelName\n"
TABLE = HEADER + "256,4,2880,512,0,6.5,_ZN1a\n256,16,2112,7168,2,12.25,_ZN1b\n"
ROWS = [TunedGemm(4, 2880, 512, 0, "_ZN1a", 6.5), TunedGemm(16, 2112, 7168, 2, "_ZN1b", 12.25)]


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "times.csv"
    path.write_bytes(text.encode(encoding))
    return read_tuned(path)


SAVED = {
    "plain": TABLE,
    "Windows": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "tabs": TABLE.replace(",", "\t"),
    "spaces": TABLE.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', TABLE),
    "a title and empty rows": "Tuned, in May\n\n" + TABLE.replace("\n", "\n,,,,,,\n\n"),
    "headings in words": TABLE.replace("kernelName", "Kernel Name").replace("splitK", "Split K"),
    "whole numbers as floats": TABLE.replace("2880", "2880.0"),
    "grouped digits": TABLE.replace("2880", "2\xa0880"),
    "columns reversed": "\n".join(",".join(row.split(",")[::-1]) for row in TABLE.split()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == ROWS


def test_utf_16(tmp_path):
    assert read(tmp_path, SAVED["tabs"], "utf-16") == ROWS


def test_other_chips_repeated_headings_and_failed_runs_are_left_out(tmp_path):
    others = ["304,4,64,64,0,1,_ZN1c", HEADER]
    others += [f"256,4,64,64,0,{us},_ZN1c" for us in ("-1", "0", "inf", "nan")]
    assert read(tmp_path, TABLE + "\n".join(others)) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "times.csv:1: no column 'm'"),
        (TABLE.replace("us,", "ms,"), "times.csv:1: no column 'us'"),
        (TABLE.replace("12.25", "n/a"), "times.csv:3: us is 'n/a'"),
        (TABLE.replace("6.5", '"6,5"'), "times.csv:2: us is '6,5'"),
        (TABLE.replace("2880", "2.000"), "times.csv:2: n is '2.000'"),
        ("A title\n" + TABLE.replace(",16,", ",,"), "times.csv:4: m is ''"),
        (TABLE.replace("512", "0"), "times.csv:2: M, N, K or splitK is out of range"),
    ],
)
def test_errors_name_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, text)
