"""Build the message packages that have no wheel, and objslam's services, into the environment that runs this.

ROS's own generators write the code. Only what rclpy needs is made, and it is all compiled into one library,
which takes seconds where colcon takes minutes.
"""

import logging
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
from rosidl_cli.command.hash.api import generate_type_hashes
from rosidl_cli.command.translate.api import translate
from rosidl_generator_c.cli import GenerateC
from rosidl_generator_py.cli import GeneratePython
from rosidl_typesupport_c.cli import GenerateCTypesupport
from rosidl_typesupport_fastrtps_c.cli import GenerateFastRTPSCTypesupport
from rosidl_typesupport_introspection_c.cli import GenerateIntrospectionCTypesupport

HERE, PREFIX, SITE = Path(__file__).parent, Path(sys.prefix), Path(sysconfig.get_path("purelib"))
SHARE = PREFIX / "share"
USED = (
    "builtin_interfaces",
    "std_msgs",
    "geometry_msgs",
    "shape_msgs",
    "sensor_msgs",
    "trajectory_msgs",
    "service_msgs",
)
SUPPORTS = ["rosidl_typesupport_fastrtps_c", "rosidl_typesupport_introspection_c"]
PARTS = ("rosidl_generator_c", "rosidl_generator_py", "rosidl_typesupport_c", *SUPPORTS)
RUNTIME = ("rosidl_runtime_c", "rosidl_typesupport_c", *SUPPORTS, "fastcdr", "rmw")


def definitions() -> dict[str, dict[str, str]]:
    """The text of each file of each package. A package comes after those that it uses."""
    packages = {}
    for package, name, text in re.findall(
        r"(?s)MSG: (\w+)/(\w+)\n(.*?)(?=MSG: |\Z)", (HERE / "published.txt").read_text()
    ):
        packages.setdefault(package, {})[f"msg/{name}.msg"] = text
    services = (HERE.parents[1] / "ros/objslam_ros/srv").iterdir()
    return packages | {"objslam_ros": {f"srv/{path.name}": path.read_text() for path in services}}


def generate(package: str, files: dict[str, str], out: Path) -> None:
    share = SHARE / package
    for name, text in files.items():
        (share / name).parent.mkdir(parents=True, exist_ok=True)
        (share / name).write_text(text)
    common = {"package_name": package, "include_paths": [str(SHARE)]}
    sources = [f"{share}:{name}" for name in files]
    common["interface_files"] = translate(**common, interface_files=sources, output_format="idl", output_path=share)
    hashes = generate_type_hashes(**common, output_path=share)
    GenerateC("c").generate(**common, output_path=out, type_description_files=hashes)
    GenerateFastRTPSCTypesupport("fastrtps_c").generate(**common, output_path=out)
    GenerateIntrospectionCTypesupport("introspection_c").generate(**common, output_path=out / "introspection" / package)
    GenerateCTypesupport("c", typesupport_implementations=SUPPORTS).generate(**common, output_path=out)
    GeneratePython("py", typesupport_implementations=["rosidl_typesupport_c"]).generate(**common, output_path=out)


def build(root: Path, library: Path) -> None:
    """The descriptions' private names clash, so those are compiled singly."""
    singles = sorted(root.rglob("*__description.c"))
    units = {root / f"all.{suffix}": set(root.rglob(f"*.{suffix}")) - set(singles) for suffix in ("c", "cpp")}
    for unit, paths in units.items():
        unit.write_text("".join(f'#include "{path}"\n' for path in sorted(paths)))
    headers = [
        root,
        *root.glob("*/introspection"),
        PREFIX / "include",
        *(PREFIX / "include").iterdir(),
        sysconfig.get_path("include"),
        np.get_include(),
    ]
    needed = [*RUNTIME, *(f"{package}__{part}" for package in USED for part in PARTS), "stdc++"]
    options = [*(f"-I{each}" for each in headers), f"-L{PREFIX / 'lib'}", *(f"-l{each}" for each in needed)]
    subprocess.run(["gcc", "-shared", "-fPIC", "-w", *units, *singles, *options, "-o", library], check=True)


def main() -> None:
    os.environ["AMENT_PREFIX_PATH"] = str(PREFIX)
    logging.disable()  # the wheels register each of their extensions twice, and are told so
    packages, library = definitions(), PREFIX / "lib/libobjslam_test_messages.so"
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(StringIO()):
        for package, files in packages.items():
            generate(package, files, Path(scratch, package))
        build(Path(scratch), library)
        for package in packages:
            shutil.rmtree(SITE / package, ignore_errors=True)
            shutil.copytree(Path(scratch, package), SITE / package, ignore=shutil.ignore_patterns("*.[ch]", "*.cpp"))
            (SITE / package / "__init__.py").touch()
            (SITE / package / f"{package}_s__rosidl_typesupport_c.so").symlink_to(library)
            for support in SUPPORTS:
                (link := PREFIX / f"lib/lib{package}__{support}.so").unlink(missing_ok=True)
                link.symlink_to(library)


if __name__ == "__main__":
    main()
