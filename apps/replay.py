"""Map a recording, as `objslam run` does; or simulate a scan of a mesh collection, map it and score it."""

import sys
from pathlib import Path

from objslam.__main__ import main
from objslam.io.sources import is_recording

if __name__ == "__main__":
    recorded = any(is_recording(Path(argument)) for argument in sys.argv[1:] if not argument.startswith("-"))
    sys.argv[1:1] = ["run"] if recorded else ["simulate", "--score"]
    main()
