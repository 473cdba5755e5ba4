import pytest
from hypothesis import settings

from recsys_spark.blocks import Budget, Cluster, Local
from recsys_spark.location import Location

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SMALL_BLOCKS = 400


@pytest.fixture(scope="session")
def spark():
    from recsys_spark.session import jvm_settings, start_spark

    session = start_spark("tests", jvm_settings(small_data=True), master="local[2]")
    yield session
    session.stop()


@pytest.fixture
def local():
    return Local(Budget(broadcast_bytes=2**62, block_work=SMALL_BLOCKS))


@pytest.fixture
def routed():
    """Local placement with broadcasting off: the routed code path, without a JVM."""
    return Local(Budget(broadcast_bytes=0, block_work=SMALL_BLOCKS))


@pytest.fixture
def cluster(spark, tmp_path):
    """Real Spark tasks, with broadcasting off."""
    return Cluster(spark.sparkContext, Location.of(tmp_path / "scratch"), Budget(0, block_work=SMALL_BLOCKS))


@pytest.fixture(params=["local", "routed", "cluster"])
def engine(request):
    return request.getfixturevalue(request.param)
