"""Options that the `forecast` commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from search.cli import options as shared

Source = Annotated[Path, Argument(metavar="LOG", help="A job log, or a model from `forecast fit`.", show_default=False)]
JobNodes = Annotated[int, Option("--nodes", metavar="N", parser=shared.whole, help="The job's nodes.")]
Time = Annotated[str, Option(metavar="DURATION", help="The job's requested time, such as 90m, 4h or 1-12:00:00.")]
Quantile = Annotated[float, Option(metavar="Q", help="The share of waits that a bound should cover.")]
Confidence = Annotated[float, Option(metavar="C", help="How sure a bound must be, if waits were independent.")]
At = Annotated[
    str | None, Option(metavar="WHEN", help="A date and time, or the time since the first job; the end by default.")
]
User = Annotated[str | None, Option(metavar="NAME", help="Who submits the job.")]
Queue = Annotated[
    str | None, Option(metavar="NAME", help="Where it is submitted. Bounds then rest on that queue alone.")
]
Simulated = Annotated[
    str | None, Option("--policy", metavar="NAME|FILE", help="Use the waits of a replay under this policy.")
]
