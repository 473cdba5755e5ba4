import sys

from recsys_spark.cli.main import main

sys.exit(main())
