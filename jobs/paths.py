"""spark-submit jobs/paths.py FILE --path PATH --out DIR [--measure NAME] [--k N]"""

import sys

from recsys_spark.cli.main import main

sys.exit(main(["paths", *sys.argv[1:]]))
