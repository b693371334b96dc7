"""`objslam touch`."""

from pathlib import Path
from typing import Annotated

import typer

from objslam.errors import InputError
from objslam.frontends.cli import options as o

app = typer.Typer(help="Work with touch.", no_args_is_help=True)
SENSOR_HELP = "A file from `objslam touch calibrate`."
UNSCALED = (
    "Depth has no scale, and the normals' tilts are right only up to a factor: calibrate with four presses of a ball."
)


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
def calibrate(
    out: Annotated[Path, typer.Option(help="The sensor file to write. Its picture goes to OUT.jpg.")],
    presses: Annotated[
        Path | None,
        typer.Argument(help="A folder of ball presses, or a py3DCal data set. Without it, depth has no scale."),
    ] = None,
    background: Annotated[
        Path | None, typer.Option(help="With nothing touching. Default: the presses' median.")
    ] = None,
    ball_diameter_mm: Annotated[float | None, typer.Option(min=0.5, max=50)] = None,
    px_per_mm: Annotated[float | None, typer.Option(min=2, max=200)] = None,
    gel_radius_mm: Annotated[float | None, typer.Option(min=5, help="Of the gel's dome. Default: flat.")] = None,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Make a sensor's file from four or more presses of a ball."""
    picture, gel_radius = out.with_name(f"{out.name}.jpg"), gel_radius_mm and gel_radius_mm / 1000
    for path in (out, picture) if presses else (out,):
        o.check_new_file(path, overwrite)
    from objslam.io.run_folder import make_writable
    from objslam.io.sources.ball_presses import read_ball_presses, read_tactile
    from objslam.perception.touch.sensor import TactileSensor

    if presses is None:
        if background is None:
            raise InputError("name a folder of presses, or at least a --background")
        sensor = TactileSensor(read_tactile(background), px_per_mm or 0.0, gel_radius)
        make_writable(out.parent)
        sensor.save(out)
        typer.echo(f"Wrote {out}. {UNSCALED}")
        return
    found = read_ball_presses(presses, background, ball_diameter_mm, px_per_mm)
    make_writable(out.parent)
    from objslam.io.pictures import press_sheet
    from objslam.io.sources.images import write_image
    from objslam.perception.touch.calibration import calibrate_sensor

    calibration = calibrate_sensor(found, gel_radius)
    calibration.sensor.save(out)
    worst = sorted(calibration.checks.items(), key=lambda each: -each[1].departure)[:8]
    write_image(picture, press_sheet([(found.images[path], x.circle, x.depth, x.departure) for path, x in worst]))
    typer.echo(
        f"Wrote {out} and {picture.name}, from {len(calibration.checks)} presses. With each held back, its depth"
        f" departs from the ball's sphere by {1e6 * calibration.departure:.0f} µm on average, and by"
        f" {1e6 * worst[0][1].departure:.0f} µm in {worst[0][0].name}."
    )
    for weakness in calibration.weaknesses():
        typer.echo(f"{weakness}: trust depth there less, and add presses there.")


@app.command()
def weigh(
    loads: Annotated[Path, typer.Argument(help="A table with the columns image, normal and optionally shear.")],
    sensor: Annotated[Path, typer.Option(help=SENSOR_HELP)],
    out: Annotated[Path, typer.Option(help="The sensor file to write.")],
    overwrite: o.OverwriteFile = False,
) -> None:
    """Teach a sensor newtons, from images under three or more known loads."""
    o.check_new_file(out, overwrite)
    from objslam.io.run_folder import make_writable
    from objslam.io.sources.ball_presses import read_loads
    from objslam.perception.touch.feeling import with_loads
    from objslam.perception.touch.sensor import TactileSensor

    weighed, error = with_loads(TactileSensor.load(sensor), read_loads(loads))
    make_writable(out.parent)
    weighed.save(out)
    unknown = (
        "" if weighed.stiffness and weighed.stiffness.by_shear else " No load shears the gel, so shear has no newtons."
    )
    typer.echo(f"Wrote {out}. It gives the loads back within {error:.3f} N on average.{unknown}")


@app.command()
def depth(
    images: Annotated[Path, typer.Argument(help="An image, or a folder of them.")],
    out: Annotated[
        Path, typer.Option(help="The folder for NAME.npy, in metres, contact/NAME.png and normals/NAME.png.")
    ],
    sensor: Annotated[Path | None, typer.Option(help=f"{SENSOR_HELP} Without it, depth has no scale.")] = None,
    background: Annotated[Path | None, typer.Option(help="A newer one than the calibration's.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names.")] = False,
) -> None:
    """Turn tactile images into indentation, contact masks and normals."""
    import numpy as np

    from objslam.core.files import replacing_file
    from objslam.io.run_folder import make_writable
    from objslam.io.sources.ball_presses import image_paths, is_py3dcal, read_tactile
    from objslam.io.sources.images import write_image
    from objslam.perception.touch.sensor import TactileSensor
    from objslam.perception.touch.shading import Background

    if sensor:
        gel = TactileSensor.load(sensor)
        if background:
            gel.background = Background(gel.check(read_tactile(background), background))
    elif background:
        gel = TactileSensor(read_tactile(background))
    else:
        raise InputError("give a --sensor from `objslam touch calibrate`, or at least a --background")
    paths, folders, touching = image_paths(images), (out / "contact", out / "normals"), 0
    if paths[0].parent.resolve() in [each.resolve() for each in folders]:
        raise InputError(f"{out}: the masks would replace the images; name another folder")
    for path in paths:
        for new in (out / f"{path.stem}.npy", *(each / f"{path.stem}.png" for each in folders)):
            o.check_new_file(new, overwrite)
    for folder in folders:
        make_writable(folder)
    for path in paths:
        imprint, way = gel.imprint(gel.check(read_tactile(path), path)), -1 if is_py3dcal(path) else 1
        if gel.has_scale:
            with replacing_file(out / f"{path.stem}.npy") as partial:
                np.save(partial, imprint.depth[:, ::way])
        write_image(folders[0] / f"{path.stem}.png", 255 * imprint.contact[:, ::way].astype(np.uint8))
        normals = gel.normals(imprint)[:, ::way] * [way, 1, 1]
        write_image(folders[1] / f"{path.stem}.png", np.rint(127.5 * (normals + 1)).astype(np.uint8))
        touching += bool(imprint.contact.any())
    written = "depth" if gel.has_scale else "contact and normals"
    typer.echo(f"Wrote the {written} of {len(paths)} images to {out}; {touching} show a contact.")
    if not gel.has_scale:
        typer.echo(UNSCALED)


@app.command()
def slip(
    clips: Annotated[Path, typer.Argument(help="A folder of clips, each a folder of one grasp's images.")],
    out: Annotated[Path, typer.Option(help="The table to write: clip,slipped.")],
    background: Annotated[
        Path | None, typer.Option(help="With nothing touching; or a folder with one named after each clip.")
    ] = None,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Say in which clips the object slipped. It needs no calibration."""
    o.check_new_file(out, overwrite)
    from objslam.io.run_folder import make_writable
    from objslam.io.sources.clips import clips_in, slipped_in, write_verdicts

    folders = clips_in(clips)
    make_writable(out.parent)
    write_verdicts(out, slipped := {clip.name: slipped_in(clip, background) for clip in folders})
    typer.echo(f"Wrote {out}: the object slipped in {sum(slipped.values())} of {len(slipped)} clips.")


@app.command()
def locate(
    tactile: Annotated[Path, typer.Argument(help="A tactile file: the sensors, with their frames and poses.")],
    model: Annotated[Path, typer.Option(help="The object's mesh, or a run folder.")],
    out: Annotated[Path, typer.Option(help="The folder for track.txt, hypotheses.jsonl and stats.json.")],
    object_id: Annotated[int | None, typer.Option("--object", help="Its id in the run's map.")] = None,
    mesh_unit: Annotated[o.Unit, typer.Option(help="Of the mesh file's lengths.")] = o.Unit.m,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names.")] = False,
) -> None:
    """Find an object's pose by sliding over it, from no first guess."""
    o.spare_cores()
    from objslam.config import UNITS
    from objslam.runtime import locating

    found = locating.locate(tactile, locating.locator_for(model, UNITS[mesh_unit], object_id), out, overwrite)
    weights = ", ".join(f"{each.weight:.0%}" for each in found.hypotheses[:3])
    state = "has settled" if found.settled else "is still in doubt, so slide further, over edges and corners"
    typer.echo(
        f"Wrote {out / 'track.txt'}. The pose {state}. Expect its surface to be {1000 * found.error:.1f} mm off."
        f" The first hypotheses weigh {weights}."
    )
