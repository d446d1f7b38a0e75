"""What a search says of its own course: a slow sampler, one that has diverged from the store, and idle workers."""

from collections import defaultdict
from collections.abc import Mapping

from search.driver.events import Listener, Notice
from search.driver.manifest import library_versions
from search.driver.replicate import Replicate

_SLOW_SAMPLER_SECONDS = 20.0
_LONG_SECONDS, _BUSY = 20.0, 0.6  # a search that is this long, with its workers less busy, says why


class Cautions:
    """Each is given once. `versions` are those of the libraries with which the run began."""

    def __init__(self, versions: Mapping[str, str], tell: Listener) -> None:
        self.replicates: list[Replicate] = []
        self.evaluation_seconds: dict[str, float] = defaultdict(float)  # by search
        self._versions, self._tell = versions, tell
        self._warned: set[str | Replicate] = set()

    def of_samplers(self) -> None:
        for replicate in self.replicates:
            search = replicate.search
            slow = max(_SLOW_SAMPLER_SECONDS, self.evaluation_seconds[search])
            if replicate.sampler_seconds > slow and search not in self._warned:
                self._warn(
                    search,
                    f"the sampler of {search} has taken longer than its evaluations, and more workers will not "
                    "help; auto and the pymoo samplers cost far less",
                )
            if replicate.diverged_at is not None and replicate not in self._warned:
                self._warn(
                    replicate,
                    f"{search}, seed {replicate.seed}, diverged from the store at trial {replicate.diverged_at} "
                    f"({self._upgrades() or 'no library version changed'}); stored trials are kept, but later ones "
                    "will differ from those of an undisturbed run",
                )

    def of_idleness(self, workers: int, seconds: float) -> None:
        width = sum(replicate.width for replicate in self.replicates)
        if seconds <= _LONG_SECONDS or width >= 4 * workers:
            return
        if (busy := sum(self.evaluation_seconds.values()) / (workers * seconds)) < _BUSY:
            self._tell(
                Notice(
                    f"the {workers:,} workers were {busy:.0%} busy. At most {width:,} evaluations were in flight, "
                    "and none is proposed until the oldest has ended; raise parallelism to use more"
                )
            )

    def _warn(self, subject: str | Replicate, text: str) -> None:
        self._warned.add(subject)
        self._tell(Notice(text, is_warning=True))

    def _upgrades(self) -> str:
        then, now = self._versions, library_versions()
        return ", ".join(f"{name} {then.get(name)} to {now[name]}" for name in now if then.get(name) != now[name])
