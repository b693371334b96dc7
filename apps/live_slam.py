"""Map with a RealSense: `objslam live` as a script."""

import sys

from objslam.__main__ import main

if __name__ == "__main__":
    sys.argv.insert(1, "live")
    main()
