"""Replay a recording into an object map: `objslam run` as a script."""

import sys

from objslam.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "run")
    main()
