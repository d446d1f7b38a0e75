"""A user's own code. Stored runs hold a digest of its text, so it never changes."""

import random


def noisy(values, seed):
    return {"loss": values["x"] + values.get("depth", 0) / 10 + random.Random(seed).gauss(0, 0.1)}


def first_that_fits(view, depth):
    return [job.id for job in view.waiting[:depth] if job.nodes <= view.free][:1]
