"""The script that runs a job which was given as a function."""

import pickle
import sys
from pathlib import Path

if __name__ == "__main__":
    path, function = pickle.loads(Path(sys.argv[1]).read_bytes())
    sys.path[:0] = path
    pickle.loads(function)()
