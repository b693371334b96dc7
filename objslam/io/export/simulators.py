"""MuJoCo's MJCF and URDF. Files are named by id, and names go through the XML writer, so that they stay text."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, vertex_normals
from objslam.geometry.transforms import rigid
from objslam.io.export.obstacles import Box
from objslam.io.export.scene import Item, Scene

GRAVITY = 9.81
GREY = (0.7, 0.7, 0.7, 1)


def files_named_in(folder: Path, scene: str) -> set[str]:
    """The files for objects and obstacles that the export with that main file has in the folder."""
    lists = {"scene.xml": ["scene.xml"], "scene.urdf": ["scene.urdf", "poses.json"]}.get(scene, [])
    text = "".join((folder / name).read_text(errors="replace") for name in lists if (folder / name).is_file())
    return set(re.findall(r'"(object_\d+\.urdf|meshes/(?:\d+|\d+_\d+|prop_\d+|obstacles)\.obj)"', text))


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.9g}" for value in values)


def _write_xml(root: Element, path: Path) -> None:
    indent(root)
    ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _write_obj(folder: Path, name: str, mesh: Mesh) -> str:
    (folder / "meshes").mkdir(exist_ok=True)
    rows = {"v %.7f %.7f %.7f\n": mesh.vertices, "vn %.4f %.4f %.4f\n": vertex_normals(mesh)}
    rows["f %d//%d %d//%d %d//%d\n"] = np.repeat(mesh.faces + 1, 2, axis=1)
    text = "".join(line * len(numbers) % tuple(numbers.ravel().tolist()) for line, numbers in rows.items())
    (folder / f"meshes/{name}.obj").write_text(text)  # a tenth of trimesh's time, for hundreds of pieces
    return f"meshes/{name}.obj"


def _meshes(folder: Path, item: Item) -> list[str]:
    """The one that is shown, then the pieces."""
    pieces = [_write_obj(folder, f"{item.id}_{index}", piece) for index, piece in enumerate(item.pieces)]
    return [_write_obj(folder, str(item.id), item.shown.mesh), *pieces]


def _props(folder: Path, scene: Scene) -> list[str]:
    return [_write_obj(folder, f"prop_{index}", mesh) for index, mesh in enumerate(scene.props)]


def _rgba(item: Item) -> str:
    return _numbers([*item.shown.colours.mean(axis=0) / 255, 1])


def _placed(T: Array) -> dict[str, str]:
    return {"pos": _numbers(T[:3, 3]), "quat": _numbers(Rotation.from_matrix(T[:3, :3]).as_quat(scalar_first=True))}


def write_mujoco(scene: Scene, folder: Path) -> None:
    root, up = Element("mujoco", model="objslam"), scene.up
    # With the usual `impratio`, whatever friction holds creeps.
    SubElement(
        root, "option", gravity=_numbers(-GRAVITY * up), cone="elliptic", impratio="20", integrator="implicitfast"
    )
    SubElement(root, "size", memory="256M")
    # Rolling friction keeps a round thing at rest, as the small flats of a real one do.
    SubElement(SubElement(root, "default"), "geom", solref="0.005 1", condim="6", friction="1 0.005 0.002")
    assets, world = SubElement(root, "asset"), SubElement(root, "worldbody")

    def geom(parent: Element, file: str, **settings: str) -> None:
        shown = {"inertia": "shell"} if "contype" in settings else {}
        SubElement(assets, "mesh", shown, name=Path(file).stem, file=file)
        SubElement(parent, "geom", settings, type="mesh", mesh=Path(file).stem)

    unfelt = {"contype": "0", "conaffinity": "0", "group": "2"}
    if scene.support is not None:
        T, size = scene.support
        top = _placed(T @ rigid(None, (0, 0, size[2] / 2)))
        SubElement(world, "geom", top, name="support", type="plane", size=_numbers(size / 2), rgba=_numbers(GREY))
        SubElement(world, "light", pos=_numbers(T[:3, 3] + 2 * up), dir=_numbers(-up))
    if scene.obstacles is not None:
        geom(world, _write_obj(folder, "obstacles", scene.obstacles), name="obstacles", **unfelt)
    for T, size in scene.boxes:
        SubElement(world, "geom", _placed(T), type="box", size=_numbers(size / 2), group="3")
    for prop in _props(folder, scene):
        geom(world, prop, name=Path(prop).stem, group="3")
    for item in scene.items:
        body = SubElement(world, "body", _placed(item.T_frame_object), name=item.name)
        SubElement(body, "freejoint")
        inertia = _numbers(item.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]])
        SubElement(body, "inertial", pos=_numbers(item.centre), mass=_numbers([item.mass]), fullinertia=inertia)
        shown, *pieces = _meshes(folder, item)
        geom(body, shown, rgba=_rgba(item), **unfelt)
        for piece in pieces:
            geom(body, piece, group="3")
    _write_xml(root, folder / "scene.xml")


def _origin(parent: Element, T: Array) -> None:
    angles = Rotation.from_matrix(T[:3, :3]).as_euler("xyz", suppress_warnings=True)
    SubElement(parent, "origin", xyz=_numbers(T[:3, 3]), rpy=_numbers(angles))


def _shape(link: Element, role: str, shape: str | Box) -> Element:
    element = SubElement(link, role)
    if isinstance(shape, Box):
        _origin(element, shape.T_frame_box)
        SubElement(SubElement(element, "geometry"), "box", size=_numbers(shape.size))
    else:
        SubElement(SubElement(element, "geometry"), "mesh", filename=shape)
    return element


def _inertial(link: Element, mass: float, centre: Array, inertia: Array) -> None:
    SubElement(SubElement(link, "contact"), "lateral_friction", value="1")  # PyBullet's own; others pass over it
    inertial = SubElement(link, "inertial")
    _origin(inertial, rigid(None, centre))
    SubElement(inertial, "mass", value=_numbers([mass]))
    pairs = zip(*np.triu_indices(3), strict=True)
    SubElement(inertial, "inertia", {f"i{'xyz'[i]}{'xyz'[j]}": _numbers([inertia[i, j]]) for i, j in pairs})


def _link(folder: Path, item: Item) -> Element:
    link, (shown, *pieces) = Element("link", name=item.name), _meshes(folder, item)
    _inertial(link, item.mass, item.centre, item.inertia)
    SubElement(
        SubElement(_shape(link, "visual", shown), "material", name=f"colour_{item.id}"), "color", rgba=_rgba(item)
    )
    for piece in pieces:
        _shape(link, "collision", piece)
    return link


def write_urdf(scene: Scene, folder: Path) -> None:
    """Each object as a model of its own, the fixed things as another, and all of them together as a third."""
    static = Element("link", name="surroundings")
    _inertial(static, 0, np.zeros(3), np.zeros((3, 3)))
    for box in [scene.support] if scene.support else []:
        _shape(static, "visual", box)
    if scene.obstacles is not None:
        _shape(static, "visual", _write_obj(folder, "obstacles", scene.obstacles))
    for box in [*filter(None, [scene.support]), *scene.boxes]:
        _shape(static, "collision", box)
    for prop in _props(folder, scene):
        _shape(static, "collision", prop)
    whole, listing = Element("robot", name="scene"), []
    for name, link in [("surroundings", static), *((f"object_{item.id}", _link(folder, item)) for item in scene.items)]:
        alone = Element("robot", name=link.attrib["name"])
        alone.append(link)
        whole.append(link)
        _write_xml(alone, folder / f"{name}.urdf")
    for item in scene.items:
        joint, T = SubElement(whole, "joint", name=f"joint_{item.id}", type="fixed"), item.T_frame_object
        SubElement(joint, "parent", link="surroundings")
        SubElement(joint, "child", link=item.name)
        _origin(joint, T)
        place = {"position": T[:3, 3].tolist(), "xyzw": Rotation.from_matrix(T[:3, :3]).as_quat().tolist()}
        listing.append({"id": item.id, "name": item.name, "urdf": f"object_{item.id}.urdf"} | place)
    _write_xml(whole, folder / "scene.urdf")
    (folder / "poses.json").write_text(json.dumps(listing, indent=1))
