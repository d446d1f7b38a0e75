"""`auto` with hundreds of evaluations in flight."""

from search.samplers.auto.sampler import Auto


class Wide(Auto):
    batch_size = 0  # set from the width

    @property
    def _candidates(self) -> int:
        return max(128, 6 * self.batch_size)
