"""A user's own code. Stored runs hold a digest of its text, so it never changes."""

import json
import sys


def bowl(values):
    x, size = values["x"], values["size"] * {"full": 2, "half": 1}[values["precision"]]
    if x > 0.95:
        raise ValueError("out of range")
    return {"seconds": (x - 0.2) ** 2 + size / 64, "throughput": size**0.5 - (x - 0.8) ** 2}


def ageing(wait, requested_time, patience):
    return wait / patience - requested_time / 3600


def prompt_share(jobs):
    return float((jobs["wait"] < 600).mean())


if __name__ == "__main__":
    print(json.dumps(bowl(json.load(sys.stdin))))
