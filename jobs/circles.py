"""spark-submit jobs/circles.py FILE [--run-id ID] [--warehouse DIR]"""

import sys

from recsys_spark.cli.job import job

sys.exit(job("circles"))
