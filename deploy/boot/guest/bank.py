"""A server that keeps its payments in its home."""
import os
import time
from pathlib import Path


def pay(to: str) -> str:
    with open("payments", "a") as payments:
        print(to, file=payments)
    return f"paid {to}"


def count(to: str) -> str:
    Path("payments").touch()
    return f"{Path('payments').read_text().split().count(to)} payments in {Path.cwd()}"


def hold(seconds: int) -> str:
    time.sleep(seconds)
    return "held on"


def fill(mebibytes: int) -> str:
    return f"filled {len(b'x' * (mebibytes << 20))}"


def fork(children: int) -> str:
    for _ in range(children):
        os.posix_spawn("/usr/bin/sleep", ["sleep", "60"], {})
    return "forked"
