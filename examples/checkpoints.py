"""What a made-up job loses to writing checkpoints, and to a failure each day."""

import json
import sys

values = json.load(sys.stdin)
size_gb, write_s = (40, 90) if values["compress"] else (100, 50)
lost = write_s / values["interval_s"] + values["interval_s"] / 2 / 86400
print(json.dumps({"lost_share": lost, "written_gb_per_day": size_gb * 86400 / values["interval_s"]}))
