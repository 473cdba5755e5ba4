from datetime import UTC, date, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from recsys_spark.config.inputs import NodesInput, TrustInput
from recsys_spark.errors import InputError
from recsys_spark.inputs.reading import read_nodes
from recsys_spark.secrets import expand

TABLE = pa.table({"user": [1, 2, 3], "item": ["a", None, "c"], "time": [date(2020, 1, 1)] * 2 + [date(2030, 1, 1)]})
EXPECTED = [(1, "a", 1577836800)]
NOW = datetime(2026, 1, 1, tzinfo=UTC)


def test_parquet_keeps_integer_ids_and_drops_later_rows(read, tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet")
    found = read(path=tmp_path)
    assert (found.good, found.reasons) == (EXPECTED, ["a.parquet: item is empty"])
    assert found.reading.id_types == ("bigint", "string")
    pq.write_table(TABLE, tmp_path / "b.parquet")
    assert read(path=tmp_path).reading.version != found.reading.version


def test_what_pandas_writes(read, tmp_path):
    frame = pd.DataFrame({"user": [1, None, 2.0**60], "item": "a", "time": pd.Timestamp("2020-01-01").as_unit("ns")})
    frame.to_parquet(tmp_path / "a.parquet")
    found = read(path=tmp_path / "a.parquet")
    assert (found.good, len(found.bad)) == ([("1", "a", 1577836800)], 2)


def test_opening_a_file_starts_no_job(spark, read, tmp_path):
    pq.write_table(TABLE.drop_columns("time"), tmp_path / "a.parquet")
    spark.sparkContext.setLocalProperty("spark.jobGroup.id", "opening")
    read(path=tmp_path / "a.parquet")
    read("user,item\n1,2\n")
    spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
    assert len(spark.sparkContext.statusTracker().getJobIdsForGroup("opening")) == 2  # the fixture's own


def test_delta_is_read_at_its_latest_version(read, tmp_path):
    write_deltalake(tmp_path, TABLE.set_column(0, "user", [[7, 8, 9]]))
    write_deltalake(tmp_path, TABLE, mode="overwrite")
    found = read(path=tmp_path)
    assert (found.good, found.reading.version) == (EXPECTED, "1")


def test_json_lines_with_nesting_and_arrays(read):
    lines = '{"who": {"id": 1}, "item": ["a", "b"]}\n{"who": {"id": 2}, "item": []}\n{"who": \n'
    found = read(lines, file="a.jsonl", columns={"user": "who.id"})
    assert (found.good, found.reasons) == ([(1, "a"), (1, "b")], ["a.jsonl: the line is not valid JSON"])


def test_tables_and_queries(spark, read):
    spark.createDataFrame(TABLE).createOrReplaceTempView("events")
    assert read(table="events").good == EXPECTED
    query = "SELECT user, ':as_of' AS item FROM events WHERE time > :as_of"
    assert read(query=query).good == [(3, ":as_of")]
    with pytest.raises(InputError, match=r"^input: The table or view `evnets` cannot be found"):
        read(table="evnets")


def test_a_delta_table_of_the_catalogue_has_an_age(spark, read, tmp_path):
    write_deltalake(tmp_path / "t", TABLE)
    spark.sql(f"CREATE TABLE shop_events USING delta LOCATION '{tmp_path / 't'}'")
    found = read(table="shop_events", max_age="1d")
    spark.sql("DROP TABLE shop_events")
    assert found.good == EXPECTED
    assert found.reading.modified.timestamp() == pytest.approx(
        next(tmp_path.glob("t/*.parquet")).stat().st_mtime, abs=1
    )


def test_jdbc(spark, read, monkeypatch, tmp_path):
    spark._jvm.System.setProperty("derby.stream.error.file", str(tmp_path / "derby.log"))
    url = "jdbc:derby:memory:shop;create=true"
    spark.createDataFrame(TABLE).toDF("U", "ITEM", "T").selectExpr("U", "ITEM", "timestamp(T) T").write.jdbc(url, "e")
    query = "SELECT U, ITEM FROM e WHERE U = 1"
    assert read(url=url, query=query, columns={"user": "u"}).good == [(1, "a")]
    assert read(url=url, table="e", columns={"user": "u", "time": "t"}).good == EXPECTED

    monkeypatch.setenv("DATABASE", "hidden-name")
    with pytest.raises(InputError) as refusal:
        read(url=expand("jdbc:derby:memory:${DATABASE}"), table="e")
    assert "hidden-name" not in str(refusal.value)


def test_a_missing_file_gets_the_nearest_name(read, tmp_path):
    (tmp_path / "ratings.csv").touch()
    with pytest.raises(InputError, match=r"ratigns\.csv does not exist; did you mean 'ratings\.csv'"):
        read(path=tmp_path / "ratigns.csv")


def test_a_damaged_file_is_named(read, tmp_path):
    pq.write_table(TABLE.drop_columns("time"), tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_text("half a download")
    with pytest.raises(InputError, match=r"^input: .*b\.parquet[^\n]*$"):
        read(path=tmp_path)


def test_symmetric_trust_is_doubled_and_distrust_rejected(read):
    found = read("truster,trustee,weight\na,b,2\na,c,-1\n", TrustInput, symmetric=True)
    assert (found.good, found.reasons) == ([("a", "b", 2), ("b", "a", 2)], ["input.csv: weight '-1' is negative"])


def test_values_from_the_environment_stay_out_of_rejects(read, monkeypatch):
    monkeypatch.setenv("TENANT", "acme.inc")
    found = read("user,item,tenant\n,a,acme.inc\n", filter=expand("tenant = '${TENANT}'"))
    assert found.bad[0].row == '{"item":"a","tenant":"${TENANT}"}'


def test_attributes_of_a_text_catalogue_have_natural_types(spark, tmp_path):
    (tmp_path / "items.csv").write_text(
        "item,title,in_stock,price,since,zip\n"
        '1,"Two\nlines, ""quoted""",TRUE,9.5,2020-01-01,01234\n'
        "2,B,yes,10,2020-01-01,12345\n3,C,false,N/A,,\n"
    )
    source = NodesInput(path=str(tmp_path / "items.csv"), label="title", columns={"cost": "price * 2"})
    nodes = read_nodes(spark, "item", source, NOW).frame.withColumnRenamed("attributes", "item")
    rule = "item.in_stock and item.price < 10 and item.since < date '2021-01-01' and item.zip = '01234'"
    [row] = nodes.where(rule).collect()
    assert (row.id, row.label, row.item.item, row.item.cost) == ("1", 'Two\nlines, "quoted"', "1", 19)
    assert nodes.where("reject is null").count() == 3
