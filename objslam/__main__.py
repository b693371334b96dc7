"""The `objslam` command."""

import sys

from objslam.core.interrupts import raise_if_interrupted, remembering_interrupts
from objslam.errors import InputError

with remembering_interrupts():
    from safetensors import SafetensorError

    from objslam.lab.commands.main import app
    from objslam.runtime.worker import WorkerDiedError

    raise_if_interrupted()


def main() -> None:
    try:
        with remembering_interrupts():
            app()
    except KeyboardInterrupt:
        sys.exit(130)
    except (InputError, WorkerDiedError) as error:
        sys.exit(f"objslam: {error}")
    except (OSError, SafetensorError) as error:
        sys.exit(f"objslam: {error}; check that the path can be used, and that its disk has room")


if __name__ == "__main__":
    main()
