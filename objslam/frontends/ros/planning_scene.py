"""The map as changes to MoveIt's planning scene."""

from collections.abc import Iterable

import numpy as np
from geometry_msgs.msg import Pose
from moveit_msgs.msg import AttachedCollisionObject, CollisionObject, ObjectColor, PlanningScene
from shape_msgs.msg import Mesh, MeshTriangle
from std_msgs.msg import Header

from objslam.frontends.ros import messages
from objslam.frontends.ros.layout import Held
from objslam.frontends.ros.outlines import Outline
from objslam.geometry.arrays import Array
from objslam.io.pictures import colour_of


class SceneChanges:
    """`left_over` are the ids of an earlier map's objects, which MoveIt still has."""

    def __init__(self, prefix: str, left_over: Iterable[int]) -> None:
        self._prefix = prefix
        self._sent: dict[int, Outline | None] = dict.fromkeys(left_over)
        self._held: dict[int, Held] = {}

    def message(self, head: Header, outlines: dict[int, Outline], held: dict[int, Held], whole: bool) -> object | None:
        """None if nothing has changed. MoveIt applies the robot's part first, and lets go into the world."""
        scene = PlanningScene(is_diff=True)
        scene.robot_state.is_diff = True  # or it would forget all that the robot holds
        world, attached = scene.world.collision_objects, scene.robot_state.attached_collision_objects
        # The robot's word that it has let go comes before the map that says where.
        held = {
            n: grip
            for n, grip in (self._held | held).items()
            if n in outlines and outlines[n].item.motion == "attached"
        }
        for number in self._held.keys() - held.keys():
            attached.append(AttachedCollisionObject(object=self._object(number, head, CollisionObject.REMOVE)))
        world += [self._object(number, head, CollisionObject.REMOVE) for number in self._sent.keys() - outlines.keys()]
        for number, now in outlines.items():
            before, grip = self._sent.get(number), held.get(number)
            if whole or not before or before.surface is not now.surface or grip != self._held.get(number):
                scene.object_colors.append(
                    ObjectColor(id=f"{self._prefix}{number}", color=messages.colours(colour_of(number))[0])
                )
                if grip:
                    body = self._added(now, messages.header(grip.link, head.stamp), np.array(grip.T_link_object))
                    attached.append(
                        AttachedCollisionObject(link_name=grip.link, object=body, touch_links=grip.touch_links)
                    )
                else:
                    world.append(self._added(now, head, now.T_world_object))
            elif not grip and before.T_world_object is not now.T_world_object:
                world.append(self._object(number, head, CollisionObject.MOVE, pose=messages.pose(now.T_world_object)))
        self._sent, self._held = dict(outlines), held
        return scene if world or attached else None

    def _object(self, number: int, head: Header, operation: bytes, **fields: object) -> CollisionObject:
        return CollisionObject(header=head, id=f"{self._prefix}{number}", operation=operation, **fields)

    def _added(self, outline: Outline, head: Header, T: Array) -> CollisionObject:
        vertices, faces = outline.surface.mesh
        triangles = [MeshTriangle(vertex_indices=face) for face in faces.astype(np.uint32)]
        shape = {"meshes": [Mesh(triangles=triangles, vertices=messages.points(vertices))], "mesh_poses": [Pose()]}
        return self._object(outline.item.id, head, CollisionObject.ADD, pose=messages.pose(T), **shape)
