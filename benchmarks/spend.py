"""Times `sentinel spend` on a journal of a million requests, beside the same sums without the roll-up."""

import os
import random
import subprocess
import sys
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat

from tables import print_table

from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.spend.report import GROUPS

SESSIONS, REQUESTS_EACH = 5_000, 200


def fill(journal: Journal, folder: Path) -> None:
    rng = random.Random(0)
    with journal.spend.transaction():
        for number in range(SESSIONS):
            session, day = f"{number:08x}", date.today() - timedelta(number % 365)
            journal.begin(session, folder / f"repository-{number % 30}", Options())
            journal.touch(session, f"task {number}")
            for request in range(REQUESTS_EACH):
                journal.spend.run(
                    "INSERT INTO requests VALUES (?, ?, 0, ?, 'main', ?, 'exact', 0, ?, 900, 300, 20000, 500, 0, 0)",
                    (session, f"{request:032x}", day.isoformat(), f"model-{request % 3}", rng.randrange(10**11)),
                )


def main() -> None:
    with TemporaryDirectory() as folder, closing(Journal(Path(folder, "journal.sqlite3"))) as journal:
        fill(journal, Path(folder))

        def seconds(*words: str) -> float:
            command, variables = [Path(sys.executable).with_name("sentinel"), *words], {"SENTINEL_HOME": folder}

            def once() -> None:
                subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)

            return median(repeat(once, number=1, repeat=5))

        query = "SELECT day, sum(picodollars), sum(input), sum(output) FROM requests GROUP BY day"
        plain = median(repeat(lambda: journal.spend.run(query, ()), number=1, repeat=3))
        rows = {"the bare query, without the roll-up": plain}
        for words in [*(("--by", by) for by in GROUPS), ("--by", "session", "--csv")]:
            rows[f"spend {' '.join(words)}"] = seconds("spend", *words)
    print_table(
        ("A million requests", "ms", "Beside the bare query"),
        ((name, taken * 1000, taken / plain) for name, taken in rows.items()),
    )


if __name__ == "__main__":
    main()
