"""Numbers and dates as people and programs spell them."""

from datetime import datetime, timezone

import numpy as np
import pytest

from pgl_dist.data.raw import coded_texts
from pgl_dist.data.tabular.numbers import parse_amount, parse_numbers
from pgl_dist.data.tabular.times import are_dates, parse_dates, read_times
from pgl_dist.errors import UserError

MOMENT = datetime(2021, 3, 25, 14, 5, tzinfo=timezone.utc).timestamp()
DAY = datetime(2021, 3, 25, tzinfo=timezone.utc).timestamp()


def times(*cells, order=None):
    return read_times(coded_texts(cells), "log", order)


@pytest.mark.parametrize(
    "cell",
    [
        "3/25/2021 14:05",
        "3/25/21 2:05 PM",
        "25.03.2021 14:05:00",
        "25/03/2021, 2:05:00.000 p.m.",
        "2021/3/25 14:05",
        "2021-03-25T16:05:00+02:00",
        "2021-03-25 14:05:00 UTC",
        "2021年3月25日 14:05",
        "20210325T140500Z",
        "25-MAR-21 14:05",
        "March 25th, 2021 at 10:05am EDT",
        "Thu, 25 Mar 2021 14:05:00 GMT",
        "Thu Mar 25 14:05:00 +0000 2021",
        "25/Mar/2021:07:05:00 -0700",
        "Thu Mar 25 2021 15:05:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_a_moment_is_the_same_in_each_spelling(cell):
    assert are_dates([cell, ""])
    assert times(cell).values.tolist() == [MOMENT]


def test_one_date_settles_the_order_of_its_column_and_of_later_files():
    found = times("01/03/2021", "25/03/2021")
    assert found.values.tolist() == [DAY - 24 * 86400, DAY]
    assert found.order == "dmy"
    assert times("01/03/2021", order=found.order).values[0] == found.values[0]
    assert times("3/25/2021 12:00 AM", "2021-03-25").values.tolist() == [DAY, DAY]


def test_a_short_year_is_the_end_that_hardly_varies():
    assert times(*(f"{day}/03/21" for day in range(10, 26))).values[-1] == DAY
    assert times(*(f"21/03/{day}" for day in range(10, 26))).values[-1] == DAY


@pytest.mark.parametrize(
    ("cells", "order", "message"),
    [
        (["01/02/2024", "03/02/2024"], None, "date_order=dmy .* or date_order=mdy"),
        (["21/03/25"], None, "date_order=dmy .* or date_order=ymd"),
        (["13/02/2024", "02/13/2024"], None, "'02/13/2024' does not have the day first"),
        (["13/02/2024"], "mdy", "as date_order=mdy says"),
        (["2024-02-01", "2019"], None, "row 2: '2019' is not a time"),
        (["2024-02-01", "2024-02-30"], None, "row 2"),
        (["2024-02-01", ""], None, "row 2"),
        (["March 3"], None, "with their year"),
        (["2024-02-01 10:00 XYZ"], None, "not a time"),
    ],
)
def test_times_in_doubt_are_refused(cells, order, message):
    with pytest.raises(UserError, match=message):
        times(*cells, order=order)


def test_epoch_times_in_several_units_become_seconds_and_other_numbers_stay():
    mixed = times("1616681100", "1616681101000", "1616681102000000")
    assert (mixed.values - MOMENT).tolist() == [0, 1, 2]
    for kept in ([1616681100000, 1616681101000], [5, 10**9, 10**11, 10**12]):
        assert times(*map(str, kept)).values.tolist() == kept


def test_a_column_of_dates_may_have_blanks_and_names_are_no_dates():
    np.testing.assert_equal(parse_dates(["25 March 2021", "NA"], "x").values, [DAY, np.nan])
    for cell in ("May", "MARCH1", "1.2.10", "2021", "10.0.0.1", "555-12-3456", "", "12:30"):
        assert not are_dates([cell])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$3,120.00", "-$5", "($2.50)", "0", ""], [3120, -5, -2.5, 0, np.nan]),
        (["$1,200", "$950"], [1200, 950]),
        (["1.234,50 €", "7 €"], [1234.5, 7]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        (["1 234,5", "2"], [1234.5, 2]),
        (["70 kg", "81.5kg", "n/a"], [70, 81.5, np.nan]),
        (["1 year", "3 years"], [1, 3]),
        (["₹1,23,456.50"], [123456.5]),
    ],
)
def test_amounts_are_numbers(cells, values):
    np.testing.assert_equal(parse_numbers(cells, "x").values, values)


@pytest.mark.parametrize("cells", [["12", "12A"], ["1st", "2nd"], ["u1", "u2"], ["5", "red"]])
def test_codes_are_no_numbers(cells):
    assert parse_numbers(cells, "x") is None


def test_amounts_in_doubt_are_refused_and_a_settled_spelling_reads_them():
    for cells in (["1,234", "5"], ["1.234 €"]):
        with pytest.raises(UserError, match="decimal=comma"):
            parse_numbers(cells, "x")
    with pytest.raises(UserError, match="is not in"):
        parse_numbers(["$5", "€5"], "x")
    with pytest.raises(ValueError, match="is not in kg"):
        parse_amount("150 lb", ".", "kg")
    assert [parse_amount(cell, ".", "kg") for cell in ("1,234 kg", "70")] == [1234, 70]
