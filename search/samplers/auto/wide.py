"""`auto` with hundreds of evaluations in flight.

A batch is chosen long before the results of the last ones are known, so those count as doing what was predicted.
All that is done for each candidate is done to arrays, so that the driver keeps up.
"""

import numpy as np

from search.samplers.auto.sampler import Auto


class Wide(Auto):
    batch_size = 0  # set from the width

    @property
    def _candidates(self) -> int:
        return max(128, 6 * self.batch_size)
