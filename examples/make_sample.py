"""Writes `penguins.tfrecord`, the made-up sample that the README and the docs use."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import tfarrow

ROWS = 200
rng = np.random.default_rng(0)
table = pa.table(
    {
        "id": np.arange(ROWS),
        "species": rng.choice(["Adelie", "Chinstrap", "Gentoo"], ROWS).tolist(),
        "mass_g": pa.array(
            rng.normal(4200, 600, ROWS).astype(np.int64), mask=rng.random(ROWS) < 0.2
        ),
        "bill_mm": pa.FixedSizeListArray.from_arrays(
            rng.normal([44, 17], 2, (ROWS, 2)).round(1).astype(np.float32).ravel(), 2
        ),
        "dives_m": [rng.integers(5, 120, count).tolist() for count in rng.integers(0, 5, ROWS)],
    }
)
tfarrow.write_table(table, Path(__file__).with_name("penguins.tfrecord"), overwrite=True)
