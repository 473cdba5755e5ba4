"""The smallest real pipeline, for the tests that start servers."""

from pathlib import Path

import numpy as np
import pandas as pd

MODEL = '[models.taste]\nkind = "als"\nrank = 8\niterations = 3\n[evaluation]\nblend = false\n'


def tiny_ratings(users: int = 60, items: int = 80) -> pd.DataFrame:
    """Four groups of users, each of which keeps to its own items."""
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(users), 8)
    return pd.DataFrame({"user": user, "item": random.integers(items // 4, size=len(user)) * 4 + user % 4})


def tiny_pipeline(folder: Path, users: int = 60, placement: str = "local") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    tiny_ratings(users).to_parquet(folder / "ratings.parquet")
    file = folder / "shop.toml"
    file.write_text(
        f'warehouse = "warehouse"\n[ratings]\npath = "ratings.parquet"\n{MODEL}'
        f'[engine]\nplacement = "{placement}"\nblock_entries = {4 * users}\n'
    )
    return file
