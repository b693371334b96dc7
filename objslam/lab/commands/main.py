"""The lab's commands, added to the product's."""

from pathlib import Path
from typing import Annotated

import typer

from objslam.frontends.cli import options as o
from objslam.frontends.cli.main import app
from objslam.lab.commands import evaluate, train

app.add_typer(train.app, name="train")
app.add_typer(evaluate.app, name="eval")

DEMO_FOLDER = Path("runs/demo")


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(help="The folder for input/ and truth/.")],
    meshes: Annotated[
        Path | None, typer.Argument(help="ShapeNetCore, ModelNet40 or a folder of meshes. Default: procedural shapes.")
    ] = None,
    objects: Annotated[int, typer.Option(min=1, max=200)] = 10,
    category: o.Categories = None,
    up: o.UpAxis = None,
    frames: Annotated[int, typer.Option(min=1, max=100_000)] = 300,
    sweep: Annotated[float, typer.Option(help="Degrees travelled around the table.")] = 240,
    distance: Annotated[float, typer.Option(min=0.2, max=3, help="Metres from the table's middle.")] = 0.7,
    width: Annotated[int, typer.Option(min=160, max=2560, help="Of the images.")] = 640,
    give_poses: Annotated[bool, typer.Option("--give-poses", help="Write the robot's poses too.")] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    renderer: Annotated[o.Renderer, typer.Option(help="auto: pyrender for meshes, if it runs.")] = o.Renderer.auto,
    score: Annotated[bool, typer.Option("--score", help="Then map it into OUT/run, and print the errors.")] = False,
    config: o.ConfigFile = None,
) -> None:
    """Render a tabletop scan with ground truth."""
    from objslam.lab.commands.simulate import chosen_categories, simulate_scan
    from objslam.lab.simulation.scene import SceneSpec

    names, settings = chosen_categories(meshes, category), o.settings(config)
    spec = SceneSpec(
        seed=seed,
        objects=tuple(names[index % len(names)] for index in range(objects)),
        meshes=meshes,
        up=up and up.value,
        frames=frames,
        sweep_degrees=sweep,
        distance=distance,
        width=width,
        pose_noise=0.0 if give_poses else None,
    )
    simulate_scan(spec, renderer.value, out, settings if score else None)


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The run folder to write.")] = DEMO_FOLDER,
    touch: Annotated[bool, typer.Option("--touch", help="One view instead, corrected by a simulated DIGIT.")] = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Simulate a scan of a table, map it, and print the errors against the truth."""
    from objslam.lab.commands.demo import run_demo, run_touch_demo

    (run_touch_demo if touch else run_demo)(out, overwrite or out == DEMO_FOLDER)
