"""spark-submit jobs/train.py FILE [--run-id ID] [--warehouse DIR]"""

import sys

from recsys_spark.cli.job import job

sys.exit(job("train"))
