#!/usr/bin/env python3
"""Writes the files beside this script. Needs pandas and pyarrow."""

import datetime
import decimal
import random
from pathlib import Path

import pandas

HERE = Path(__file__).parent
ROWS = 60


def main() -> None:
    """Writes one table in each format, and a file with what a table cannot hold."""
    draw = random.Random(1)
    rows = range(ROWS)
    frame = pandas.DataFrame(
        {
            "y": [draw.choice(["cat", "dog", "two\nlines"]) for _ in rows],
            "x": [None if i % 9 == 0 else round(draw.uniform(1, 99), 3) for i in rows],
            "single": pandas.array([round(draw.gauss(0, 1), 2) for _ in rows], "float32"),
            "count": pandas.array([None if i == 7 else i * i % 11 for i in rows], "Int64"),
            "flag": [draw.random() < 0.5 for _ in rows],
            "day": [datetime.date(2023, 1 + i % 12, 1 + i % 5) for i in rows],
            "when": pandas.to_datetime([1.7e9 + 7001 * (i % 40) for i in rows], unit="s", utc=True),
            "city": pandas.Categorical([draw.choice(["Köln", "Graz", None]) for _ in rows]),
            "price": [decimal.Decimal(draw.randrange(9999)) / 100 for _ in rows],
        }
    )
    frame["when"] = frame["when"].dt.tz_convert("Asia/Tokyo")
    frame.to_csv(HERE / "rows.csv", index=False)
    frame.astype({"day": str, "price": float}).to_json(
        HERE / "rows.jsonl", orient="records", lines=True, date_format="iso"
    )
    frame.to_parquet(HERE / "rows.parquet", row_group_size=25, write_statistics=False)
    # The second part has another order of columns, another codec and an index.
    frame[:20].to_parquet(HERE / "part-2.parquet", write_statistics=False)
    frame[frame.columns[::-1]][20:].to_parquet(
        HERE / "part-10.parquet", compression="zstd", index=True, write_statistics=False
    )
    odd = {"y": [1.5, 2.5], "x": [1.0, float("inf")], "list": [[1], []], "blob": [b"\xff", b""]}
    pandas.DataFrame(odd).to_parquet(HERE / "odd.parquet")
    waits = pandas.to_timedelta([90, 3], unit="s")
    durations = {"y": waits.astype("m8[s]"), "x": waits.astype("m8[ns]")}
    pandas.DataFrame(durations).to_parquet(HERE / "durations.parquet")


if __name__ == "__main__":
    main()
