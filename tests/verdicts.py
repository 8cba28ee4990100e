"""Sums up the alerts in `reverie feed --json`: their rates and, given labels, the F1 of the keys' verdicts.

reverie feed FILE --json | python tests/verdicts.py [LABELS.csv.gz]

The labels are a table with the columns `key` and `anomalous` (0 or 1).
"""

import json
import sys

from pyarrow import csv, string

if __name__ == "__main__":
    rows = [json.loads(line) for line in sys.stdin]
    tokens = [row["alert"] for row in rows if row["token"] is not None]
    verdicts = {row["key"]: row["alert"] for row in rows if row["token"] is None}
    alerted = {key for key, alert in verdicts.items() if alert}
    print(f"{sum(tokens)} of {len(tokens):,} tokens and {len(alerted)} of {len(verdicts):,} keys alerted")
    for path in sys.argv[1:]:
        labels = csv.read_csv(path, convert_options=csv.ConvertOptions(column_types={"key": string()}))
        bad = {row["key"] for row in labels.to_pylist() if row["anomalous"]}
        caught = len(alerted & bad)
        print(f"caught {caught} of {len(bad)}; F1 {2 * caught / (len(alerted) + len(bad)):.3f}")
