"""Export a map to a simulator or a planner: `objslam export` as a script."""

import sys

from objslam.__main__ import main

if __name__ == "__main__":
    sys.argv.insert(1, "export")
    main()
