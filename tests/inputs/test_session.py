import os
import subprocess
import sys
from ipaddress import ip_address

import psutil
import pytest

from recsys_spark.config.pipeline import Pipeline
from recsys_spark.runtime.cache import filled
from recsys_spark.runtime.jars import spark_home
from recsys_spark.session import PACKAGES_KEY, spark_settings

JOB = """
import sys
from recsys_spark.session import start_spark

spark = start_spark("job", {"spark.master": "local[2]", "spark.own": "kept"})
spark.range(3).write.format("delta").save(sys.argv[1])
print(spark.sparkContext.master, spark.conf.get("spark.own"))
"""


def test_only_the_needed_packages_are_named():
    def settings(**tables):
        return spark_settings(Pipeline(**{"warehouse": "w", "ratings": {"path": "r"}, **tables}))

    assert settings()[PACKAGES_KEY] == "delta"
    remote = settings(warehouse="s3a://b/w", trust={"url": "jdbc:postgresql:d", "table": "t"}, spark={"a": True})
    assert (remote[PACKAGES_KEY], remote["a"]) == ("delta,postgresql,s3", "true")


def test_a_local_session_listens_only_on_loopback(spark):
    sockets = psutil.Process(spark.sparkContext._gateway.proc.pid).net_connections()
    addresses = {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets if socket.status == psutil.CONN_LISTEN}
    assert addresses
    assert all(ip_address(address).is_loopback for address in addresses)


def test_workers_import_pyspark_from_its_folder(spark):
    [file] = spark.sparkContext.parallelize([0], 1).map(lambda _: __import__("pyspark").__file__).collect()
    assert ".zip" not in file


def test_plain_spark_submit_gets_delta_and_keeps_its_master(spark, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    command = [f"{spark_home()}/bin/spark-submit", "--master=local[1]", "--driver-java-options=-XX:TieredStopAtLevel=1"]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
    done = subprocess.run([*command, "job.py", tmp_path / "t"], cwd=tmp_path, env=environment, capture_output=True)
    assert b"local[1] kept" in done.stdout, done.stdout + done.stderr
    assert (tmp_path / "t" / "_delta_log").exists()


def test_a_bad_setting_is_one_line():
    start = "from recsys_spark.session import start_spark; start_spark('x', {'spark.driver.memory': 'lots'})"
    done = subprocess.run([sys.executable, "-c", start], capture_output=True, text=True)
    assert "InputError: Spark did not start" in done.stderr.splitlines()[-1]


def test_an_interrupted_download_is_started_afresh_and_a_whole_one_is_kept(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        filled(tmp_path / "jars", interrupted)
    filled(tmp_path / "jars", lambda folder: (folder / "whole").touch())
    assert [file.name for file in filled(tmp_path / "jars", interrupted).glob("[a-z]*")] == ["whole"]
