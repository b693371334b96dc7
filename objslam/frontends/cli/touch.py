"""`objslam touch`."""

from pathlib import Path
from typing import Annotated

import typer

from objslam.errors import InputError
from objslam.frontends.cli import options as o

app = typer.Typer(help="Work with touch.", no_args_is_help=True)


@app.command()
def add(
    run: o.RunFolder,
    touches: Annotated[Path, typer.Argument(help=f"{o.TOUCH_HELP} Or a tactile file, as JSON.")],
    out: Annotated[Path | None, typer.Option(help="Write a new run folder, and leave this one as it is.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Fuse more presses into a saved map. The recording is not needed."""
    from objslam.frontends.cli.mapping import describe
    from objslam.runtime.pipeline import add_touches

    describe(add_touches(run, touches, out, overwrite))


@app.command()
def depth(
    images: Annotated[Path, typer.Argument(help="An image, or a folder of them.")],
    sensor: Annotated[Path, typer.Option(help="A file from `objslam touch calibrate`.")],
    out: Annotated[Path, typer.Option(help="The folder for NAME.npy, in metres, and contact/NAME.png.")],
    background: Annotated[Path | None, typer.Option(help="A newer one than the calibration's.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names.")] = False,
) -> None:
    """Turn tactile images into indentation and contact masks."""
    import numpy as np

    from objslam.core.files import replacing_file
    from objslam.io.run_folder import make_writable
    from objslam.io.sources.ball_presses import image_paths, is_py3dcal, read_tactile
    from objslam.io.sources.images import write_image
    from objslam.perception.touch.sensor import TactileSensor
    from objslam.perception.touch.shading import Background

    calibrated, paths, touching = TactileSensor.load(sensor), image_paths(images), 0
    if background:
        calibrated.background = Background(calibrated.check(read_tactile(background), background))
    if paths[0].parent.resolve() == (out / "contact").resolve():
        raise InputError(f"{out}: the masks would replace the images; name another folder")
    for path in paths:
        o.check_new_file(out / f"{path.stem}.npy", overwrite)
        o.check_new_file(out / "contact" / f"{path.stem}.png", overwrite)
    make_writable(out / "contact")
    for path in paths:
        imprint = calibrated.imprint(calibrated.check(read_tactile(path), path))
        indentation, contact = (each[:, :: -1 if is_py3dcal(path) else 1] for each in imprint)
        with replacing_file(out / f"{path.stem}.npy") as partial:
            np.save(partial, indentation)
        write_image(out / "contact" / f"{path.stem}.png", 255 * contact.astype(np.uint8))
        touching += bool(contact.any())
    typer.echo(f"Wrote the depth of {len(paths)} images to {out}; {touching} show a contact.")
