"""Commands that single out one object: by words, or by pointing at it."""

from pathlib import Path
from typing import Annotated

import typer

from objslam.errors import InputError
from objslam.frontends.cli import options as o

app = typer.Typer()
Model = Annotated[Path | None, typer.Option(help="A folder with the model's files, in place of their download.")]
Names = Annotated[Path | None, typer.Option(help="A name on each line. Each mask gets the best one, from SigLIP.")]
Clicks = list[str] | None


@app.command()
def find(
    run: o.RunFolder, text: Annotated[str, typer.Argument(help='Such as "the red mug".')], model: Model = None
) -> None:
    """List the objects of a map that fit some words, best first. If none does, the exit status is 1."""
    from objslam.io.saved_run import Run
    from objslam.perception.names import Namer

    objects = Run.load(run).map.objects
    for item, score in (matches := Namer(model).find(objects, text)):
        x, y, z = item.T_world_object[:3, 3]
        typer.echo(f"{item.id} {item.name} at {x:.3f} {y:.3f} {z:.3f} m, score {score:.1f}")
    if not matches:
        typer.echo(f'None of the {len(objects)} objects fits "{text}".')
        raise typer.Exit(1)


def pixels(clicks: Clicks) -> list[tuple[float, float]]:
    try:
        return [(float(x), float(y)) for x, y in (click.split(",") for click in clicks or ())]
    except ValueError as error:
        raise InputError("a click is not a pixel; write it as X,Y, such as 320,240") from error


@app.command()
def outline(
    image: Annotated[Path, typer.Argument(help="A colour image.")],
    masks: Annotated[Path, typer.Option(help="Its label image, a PNG, which is made or changed.")],
    click: Annotated[Clicks, typer.Option(metavar="X,Y", help="A pixel on the object; repeat it for more.")] = None,
    avoid: Annotated[Clicks, typer.Option(metavar="X,Y", help="A pixel that is not on it.")] = None,
    box: Annotated[tuple[float, float, float, float] | None, typer.Option(help="Left, top, right and bottom.")] = None,
    label: Annotated[int | None, typer.Option(min=1, max=65535, help="The mask to replace. Default: add one.")] = None,
    category: Annotated[str | None, typer.Option(help="Such as mug.")] = None,
    model: Model = None,
) -> None:
    """Add or correct one mask from a click or a box, with SAM 2.1."""
    import numpy as np

    from objslam.core.frame import Masks
    from objslam.io.run_folder import make_writable
    from objslam.io.sources.images import read_colour, read_masks, write_masks
    from objslam.perception.outlining import Outliner, Pointing

    if masks.suffix.lower() != ".png" or masks.resolve() == image.resolve():
        raise InputError(f"{masks}: cannot hold the labels; name a PNG of their own, such as masks/{image.stem}.png")
    colour, pointing = read_colour(image), Pointing(pixels(click), pixels(avoid), box)
    pointing.check(*colour.shape[:2])
    before = read_masks(masks) if masks.exists() else Masks(np.zeros(colour.shape[:2], np.uint8))
    if before.labels.shape != colour.shape[:2]:
        raise InputError(f"{masks}: is not the size of {image.name}; name that picture's own masks")
    if not (mask := Outliner(model)(colour, pointing)).any():
        raise InputError(f"{image}: nothing is outlined there; click nearer the object's middle, or give a box")
    label = label or max([int(before.labels.max()), *before.categories]) + 1
    labels = np.where(mask, label, before.labels.astype(int) * (before.labels != label))
    make_writable(masks.parent)
    write_masks(masks, Masks(labels, before.categories | ({label: category} if category else {})))
    typer.echo(f"Wrote label {label}, of {mask.sum()} pixels, to {masks}")
