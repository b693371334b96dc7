"""`objslam touch`."""

from pathlib import Path
from typing import Annotated

import typer

from objslam.cli import options as o
from objslam.errors import InputError

app = typer.Typer(help="Work with touch.", no_args_is_help=True)


@app.command()
def add(
    run: o.RunFolder,
    touches: Annotated[Path, typer.Argument(help=f"{o.TOUCH_HELP} Or a tactile file, as JSON.")],
    out: Annotated[Path | None, typer.Option(help="Write a new run folder, and leave this one as it is.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Fuse more presses into a saved map. The recording is not needed."""
    from objslam.cli.mapping import describe
    from objslam.pipeline import add_touches

    describe(add_touches(run, touches, out, overwrite), out or run)


@app.command()
def calibrate(
    presses: Annotated[Path, typer.Argument(help="A folder of ball presses, or a py3DCal data set.")],
    out: Annotated[Path, typer.Option(help="The sensor file to write. Its picture goes to OUT.jpg.")],
    background: Annotated[
        Path | None, typer.Option(help="With nothing touching. Default: the presses' median.")
    ] = None,
    ball_diameter_mm: Annotated[float | None, typer.Option(min=0.5, max=50)] = None,
    px_per_mm: Annotated[float | None, typer.Option(min=2, max=200)] = None,
    gel_radius_mm: Annotated[float | None, typer.Option(min=5, help="Of the gel's dome. Default: flat.")] = None,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Learn one sensor's depth from a few dozen presses of a ball."""
    picture = out.with_name(f"{out.name}.jpg")
    for path in (out, picture):
        o.check_new_file(path, overwrite)
    import numpy as np

    from objslam.export.run_folder import make_writable
    from objslam.touch.presses import read_ball_presses

    found = read_ball_presses(presses, background, ball_diameter_mm, px_per_mm)
    make_writable(out.parent)
    from objslam.export.pictures import press_sheet
    from objslam.sources.images import write_image
    from objslam.training.tactile import calibrate_sensor

    sensor, circles, departures = calibrate_sensor(found, gel_radius_mm and gel_radius_mm / 1000)
    sensor.save(out)
    shown = [(found.images[x], circles[x], sensor.imprint(found.images[x]).depth, gap) for x, gap in departures.items()]
    write_image(picture, press_sheet(shown[:8]))
    typer.echo(
        f"Wrote {out} and {picture.name}, from {len(circles)} presses. On the {len(departures)} held back, the depth"
        f" departs from the ball's sphere by {1e6 * np.nanmean(list(departures.values())):.0f} µm on average."
    )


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

    from objslam.export.run_folder import make_writable
    from objslam.sources.images import write_image
    from objslam.touch.presses import image_paths, is_py3dcal, read_tactile
    from objslam.touch.sensor import TactileSensor
    from objslam.touch.shading import Background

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
        np.save(out / f"{path.stem}.npy", indentation)
        write_image(out / "contact" / f"{path.stem}.png", 255 * contact.astype(np.uint8))
        touching += bool(contact.any())
    typer.echo(f"Wrote the depth of {len(paths)} images to {out}; {touching} show a contact.")
