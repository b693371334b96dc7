"""The node, through the real rclpy on loopback. `make test-ros` runs these.

What it publishes is read from its bytes by rosbags, which shares no code with ROS. Nothing depends on how fast the
machine is: the robot shows the same view until the node has answered.
"""

import json
import re
import signal
from array import array
from functools import cache
from itertools import count
from urllib.request import urlopen

import cv2
import numpy as np
import pytest
import trimesh
import yaml
from helpers import MM, ROOT, objslam, views
from recorders import run_length_encoded
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from moveit_msgs.msg import PlanningScene
from objslam_ros.srv import Find, Grasps, Hold, Placements
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, JointState, PointCloud2
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from benchmarks import ros_robot as ros
from benchmarks.ros_robot import OPTICAL, head, robot_with_node, transforms
from objslam import ObjectMap, Run
from objslam.frontends.ros.layout import LATCHED
from objslam.frontends.ros.live_tf import LiveTree
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import about_z, apply, invert, rigid
from objslam.io.sources.tf import stamp_of
from objslam.lab.evaluation.shapes import shape_error
from objslam.lab.simulation.finger import Finger

ADD, REMOVE, MOVE = 0, 1, 3
OK, WARN, ERROR = range(3)
T_WRIST_CAMERA = rigid(Rotation.from_rotvec([0.1, -0.2, 1.5]).as_matrix(), (0.03, 0.05, 0.02))
LIFT, REACH = 0.3, 0.1
QUICK = ("--detector", "depth")


@cache
def typestore():
    store, text = get_typestore(Stores.LATEST), (ROOT / "tests/ros/published.txt").read_text()
    for package, name, fields in re.findall(r"(?s)MSG: (\w+)/(\w+)\n(.*?)(?=MSG: |\Z)", text):
        store.register(get_types_from_msg(fields, f"{package}/msg/{name}"))  # it refuses another TFMessage than its own
    return store


def listen(robot, kind, topic, quality=100):
    name, store = f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}", typestore()
    robot.listen(kind, topic, lambda data: store.deserialize_cdr(data, name), quality)
    return robot.heard[topic]


def matrix(placed):
    t, q = (
        (placed.position, placed.orientation) if hasattr(placed, "position") else (placed.translation, placed.rotation)
    )
    return rigid(Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(), (t.x, t.y, t.z))


def latest_tf(robot):
    """By child: its parent, and its pose in that."""
    edges = (each for message in list(robot.heard["/tf"]) for each in message.transforms)
    return {each.child_frame_id: (each.header.frame_id, matrix(each.transform)) for each in edges}


def diagnosed(robot, name, level, words):
    statuses = [each for message in list(robot.heard["/diagnostics"]) for each in message.status if each.name == name]
    return statuses and statuses[-1].level == level and words in statuses[-1].message


def scene_of(changes):
    """What MoveIt's documented rules make of them: by id, the frame, the mesh in that frame, and the touch links."""
    world, held, shapes = {}, {}, {}

    def placed(body):
        if body.operation == ADD:
            ((mesh,), (pose,)) = body.meshes, body.mesh_poses
            vertices = apply(matrix(pose), np.array([[p.x, p.y, p.z] for p in mesh.vertices]))
            shapes[body.id] = vertices, np.array([each.vertex_indices for each in mesh.triangles], np.int32)
        return body.header.frame_id, Mesh(apply(matrix(body.pose), shapes[body.id][0]), shapes[body.id][1])

    for change in list(changes):
        assert change.is_diff and change.robot_state.is_diff
        for each in change.robot_state.attached_collision_objects:
            if each.object.operation == REMOVE:
                world[each.object.id] = held.pop(each.object.id)[:2]
            else:
                assert each.link_name == each.object.header.frame_id
                held[each.object.id] = (*placed(each.object), each.touch_links)
                world.pop(each.object.id, None)
        for body in change.world.collision_objects:
            assert body.id not in held and (body.operation != MOVE or (body.id in world and not body.meshes))
            if body.operation == REMOVE:
                world.pop(body.id, None)
            else:
                world[body.id] = placed(body)
    return world, held


def is_like(mesh, truth, tolerance=5 * MM):
    return shape_error(mesh, truth).chamfer < tolerance


def urdf_of(part, T_base_gel):
    """A box round that part, and a gel, each where it should be only at its joint's position."""

    def sliding(name, link, T):
        xyz, rpy = (" ".join(map(str, x)) for x in (T[:3, 3], Rotation.from_matrix(T[:3, :3]).as_euler("xyz")))
        return f"""<joint name="{name}" type="prismatic"><parent link="base"/><child link="{link}"/><axis xyz="0 0 1"/>
            <origin xyz="{xyz}" rpy="{rpy}"/><limit lower="0" upper="1" effort="1" velocity="1"/></joint>"""

    low, high = np.percentile(part.mesh.vertices, [0, 100], axis=0)
    shape = f'<geometry><box size="{" ".join(map(str, high - low))}"/></geometry>'
    links = f'<link name="base"/><link name="gel"/><link name="part"><visual>{shape}</visual></link>'
    joints = sliding("lift", "part", rigid(None, (low + high) / 2 - [0, 0, LIFT]))
    joints += sliding("reach", "gel", T_base_gel @ rigid(None, (0, 0, -REACH)))
    return f'<robot name="cell">{links}{joints}</robot>'


class Arm:
    """A wrist camera with realsense-ros's topics, in a simulation whose clock starts at zero."""

    def __init__(self, robot, frame):
        self.robot, self.frame, self.ticks, self.more = robot, frame, count(1), lambda moment: {}
        fixed = {("wrist", OPTICAL): T_WRIST_CAMERA, ("wrist", "finger"): np.eye(4), ("base", "stand"): np.eye(4)}
        robot.send({"/tf_static": transforms(0, fixed)})

    def show(self):
        """The image's time lies between two of tf's, which are 2 cm to either side."""
        moment, T = 0.25 * next(self.ticks), self.frame.T_world_camera @ invert(T_WRIST_CAMERA)
        for sign in (-1, 1):
            T_now = rigid(None, (0.02 * sign, 0, 0)) @ T
            self.robot.send({"/tf": transforms(moment + 0.01 * sign, {("base", "wrist"): T_now})})
        clock = {"/clock": Clock(clock=head("", moment).stamp)}
        for name, position in {"lift": LIFT, "reach": REACH}.items():  # as two drivers would
            self.robot.send({"/joint_states": JointState(header=head("", moment), name=[name], position=[position])})
        self.robot.send(clock | self.more(moment) | ros.realsense(self.frame, moment))

    def until(self, found):
        return self.robot.until(found, self.show)

    def call(self, kind, name, **fields):
        return self.robot.call(kind, f"/objslam/{name}", self.show, **fields)


def test_a_robot_maps_picks_places_feels_and_starts_again(tactile_sensor, tmp_path):
    (simulator, (frame,)), (gel, sensor), out = views("can", "box", "fruit", seed=2), tactile_sensor, tmp_path / "map"
    can, box, stand = simulator.objects  # the last is a part of the robot
    sensor.save(tmp_path / "gel.sensor")
    press = Finger(simulator, 1).behind(1)[0]
    T_gel = gel.aim(box.mesh, press.points.mean(axis=0), press.normals[0], 0.0007)
    given = {"use_sim_time": True, "gels": ["tip"], "tip": {"image": "/gel", "sensor": str(tmp_path / "gel.sensor")}}
    (tmp_path / "robot.urdf").write_text(urdf_of(stand, T_gel))
    given["urdf"] = str(tmp_path / "robot.urdf")
    (tmp_path / "given.yaml").write_text(yaml.safe_dump({"objslam": {"ros__parameters": given}}))
    with robot_with_node("--out", out, *QUICK, "--ros-args", "--params-file", tmp_path / "given.yaml") as robot:
        arm, poses = Arm(robot, frame), listen(robot, PoseStamped, "/objslam/camera/pose")
        detections = listen(robot, Detection3DArray, "/objslam/detections", LATCHED)
        diagnostics, _ = listen(robot, DiagnosticArray, "/diagnostics"), listen(robot, TFMessage, "/tf")
        robot.until(
            lambda: diagnosed(robot, "objslam: camera", ERROR, "nothing comes on /camera/camera/color/image_raw")
        )
        assert "no map yet" in robot.call(Grasps, "/objslam/grasps", id=1).message

        found = arm.until(lambda: detections and len(detections[-1].detections) == 2 and detections[-1])
        assert found.header.frame_id == poses[-1].header.frame_id == "base" and stamp_of(poses[-1]) % 0.25 == 0
        assert np.allclose(matrix(poses[-1].pose), frame.T_world_camera, atol=2 * MM)
        middle = (can.mesh.vertices.min(axis=0) + can.mesh.vertices.max(axis=0)) / 2
        first, second = sorted(found.detections, key=lambda x: np.linalg.norm(matrix(x.bbox.center)[:3, 3] - middle))
        assert np.allclose(matrix(first.bbox.center)[:3, 3], middle, atol=0.01)
        assert first.bbox.size.z == pytest.approx(np.ptp(can.mesh.vertices[:, 2]), abs=0.01)
        number, name, other = int(first.id), f"objslam_{first.id}", f"objslam_{second.id}"
        arm.until(lambda: diagnosed(robot, "objslam: tracking", OK, "Tracking") and other in latest_tf(robot))
        assert latest_tf(robot)["objslam_map"][0] == "base" and latest_tf(robot).keys() == {
            name, other, "objslam_map", "wrist"
        }  # fmt: skip
        # Each of the two nodes stamps zero until it has found /clock.
        arm.until(lambda: len({x.status[0].name for x in list(diagnostics) if stamp_of(x) > 0}) == 2)
        assert max(map(stamp_of, diagnostics)) < 1e4

        # These subscribe late, and still get all of it.
        changes, markers = (
            listen(robot, PlanningScene, "/planning_scene"),
            listen(robot, MarkerArray, "/objslam/markers"),
        )
        clouds = listen(robot, PointCloud2, "/objslam/background")
        world, _ = robot.until(lambda: changes and markers and clouds and scene_of(changes))
        assert (
            world[name][0] == "base" and is_like(world[name][1], can.mesh) and is_like(world[other][1], box.mesh, 0.01)
        )
        assert trimesh.Trimesh(*world[name][1]).is_watertight
        marker = next(x for x in markers[0].markers if x.ns == "real colours" and x.id == number)
        parent, T = latest_tf(robot)[marker.header.frame_id]
        corners = apply(T, np.array([[p.x, p.y, p.z] for p in marker.points]))
        assert parent == "base" and is_like(Mesh(corners, np.arange(len(corners)).reshape(-1, 3)), can.mesh)
        assert len(marker.colors) == len(corners) and abs(np.median(clouds[0].data.view("<f4")[2::3])) < 3 * MM
        layout = (ROOT / "ros/objslam_ros/rviz/objslam.rviz").read_text()
        assert set(re.findall(r"Value: (/objslam/\S+)", layout)) == {x for x in robot.heard if "/objslam/" in x} - {
            "/objslam/detections"
        }

        answer = arm.call(Find, "find", text=first.results[0].hypothesis.class_id.upper())
        assert np.allclose(matrix(answer.poses.poses[list(answer.ids).index(number)]), T, atol=0.01)
        assert not arm.call(Find, "find", text=" ").success
        assert (
            f"Saved 2 objects in {out}" == arm.call(Trigger, "save").message and len(ObjectMap.load(out).objects) == 2
        )
        answer = arm.call(Grasps, "grasps", id=99)
        assert not answer.success and "object 99 is not in the map" in answer.message

        answer = arm.call(Grasps, "grasps", id=number, gripper="robotiq-2f-85", count=3)
        assert answer.success and len(answer.scores) == len(answer.poses.poses) == len(answer.presumed) == 3
        assert answer.poses.header.frame_id == "base" and all(0.02 < width < 0.085 for width in answer.widths)
        reach = np.ptp(can.mesh.vertices, axis=0) / 2 + 0.01
        assert (np.abs([matrix(pose)[:3, 3] - middle for pose in answer.poses.poses]) < reach).all()
        assert "call grasps first" in arm.call(Placements, "placements", id=number, grasp=3).message
        places = arm.call(Placements, "placements", id=number, grasp=1)
        T_gripper_object = invert(matrix(places.poses.poses[0])) @ matrix(places.object_poses.poses[0])
        assert np.allclose((matrix(answer.poses.poses[1]) @ T_gripper_object)[:3, 3], T[:3, 3], atol=5 * MM)

        pressed = gel.press(box.mesh, T_gel)
        arm.more = lambda moment: {"/gel": ros.image(head("gel", moment), pressed, "rgb8")}
        arm.until(lambda: (out / "map.json").exists() and any(item.presses for item in ObjectMap.load(out).objects))
        arm.more = lambda moment: {}

        assert arm.call(Hold, "attach", id=number).success
        link, mesh, touch_links = arm.until(lambda: scene_of(changes)[1].get(name))
        T_base_wrist = frame.T_world_camera @ invert(T_WRIST_CAMERA)
        assert link == "wrist" and set(touch_links) == {"wrist", "finger", OPTICAL} and name not in scene_of(changes)[0]
        assert is_like(mesh._replace(vertices=apply(T_base_wrist, mesh.vertices)), can.mesh)
        away = middle - box.mesh.vertices.mean(axis=0)
        for share in np.linspace(0.2, 1, 5):
            motion, seen = rigid(None, 0.06 * share * away * [1, 1, 0] / np.linalg.norm(away[:2])), len(poses)
            arm.frame = simulator.with_objects([can.moved(motion), box, stand]).shot(motion @ frame.T_world_camera, 1)
            arm.until(lambda seen=seen: len(poses) > seen + 1)
        arm.until(lambda: np.allclose(latest_tf(robot)[name][1][:3, 3], (motion @ T)[:3, 3], atol=0.01))
        assert arm.call(Hold, "held", id=number).message == "held"
        assert (
            arm.call(Hold, "release", id=number).success and "not held" in arm.call(Hold, "release", id=number).message
        )
        arm.until(lambda: not scene_of(changes)[1])
        assert is_like(scene_of(changes)[0][name][1], can.moved(motion).mesh)

        arm.frame = simulator.with_objects([can.moved(motion), stand]).shot(arm.frame.T_world_camera, 2)
        arm.until(lambda: scene_of(changes)[0].keys() == {name})
        robot.until(lambda: any(x.action == 2 and x.id == int(second.id) for each in markers for x in each.markers))

        assert robot.call(Trigger, "/objslam/reset").message == f"The map is saved in {out}."
        robot.until(lambda: scene_of(changes) == ({}, {}))
        assert len(Run.load(out).map.objects) == 1 and (out / "report.html").exists()
        robot.objslam.send_signal(signal.SIGINT)
        assert robot.objslam.wait() == 0 and not (tmp_path / "map-2").exists(), robot.printed


def test_two_cameras_without_a_robot_compressed_and_unaligned(tmp_path):
    """The second is fixed. Its depth is from a lens 15 mm aside, in metres."""
    simulator, (frame,) = views("can", "box")
    T_first_second, T_link_optical = rigid(about_z(0.1)[:3, :3], (0.04, 0.02, 0)), T_WRIST_CAMERA
    T_second, T_colour_depth = frame.T_world_camera @ T_first_second, rigid(None, (0.015, 0, 0))
    second, aside = simulator.shot(T_second, 1), simulator.shot(T_second @ T_colour_depth, 2)
    jpeg = array("B", cv2.imencode(".jpg", frame.colour[..., ::-1])[1].tobytes())
    rvl = array("B", bytes(12) + run_length_encoded(ros.millimetres(frame.depth)))
    given = ["cameras:=[hand,top]", "hand.colour:=/hand/image/compressed", "hand.depth:=/hand/depth/compressedDepth"]
    given += ["top.mount:=fixed", "top.mout:=fixed"]
    arguments = ["--ros-args", "-r", "__ns:=/cell", "-r", "__node:=eyes", *(x for each in given for x in ("-p", each))]
    ticks, state = count(1), {"epoch": 1.7e9, "format": "16UC1; jpeg compressed", "top": False}

    def show():
        own = head("hand_optical", moment := state["epoch"] + 0.25 * next(ticks))
        robot.send({"/hand/camera_info": ros.info(own, frame.camera)})
        robot.send(
            {"/hand/image/compressed": CompressedImage(header=own, format="rgb8; jpeg compressed bgr8", data=jpeg)}
        )
        robot.send({"/hand/depth/compressedDepth": CompressedImage(header=own, format=state["format"], data=rvl)})
        for kind, name, pixels, encoding in [
            ("color", "image_raw", second.colour, "rgb8"),
            ("depth", "image_rect_raw", aside.depth.astype(np.float32), "32FC1"),
        ] * state["top"]:
            header, topic = head(f"top_{kind}", moment), f"/camera/top/{kind}"
            robot.send({f"{topic}/camera_info": ros.info(header, frame.camera)})
            robot.send({f"{topic}/{name}": ros.image(header, pixels, encoding)})

    with robot_with_node("--out", tmp_path / "map", "--view", *QUICK, *arguments) as robot:
        hand, top = (listen(robot, PoseStamped, f"/cell/eyes/{name}/pose") for name in ("hand", "top"))
        listen(robot, TFMessage, "/tf"), listen(robot, DiagnosticArray, "/diagnostics")
        detections = listen(robot, Detection3DArray, "/cell/eyes/detections", LATCHED)
        fixed = {("hand_link", "hand_optical"): T_link_optical}
        robot.send({"/tf_static": transforms(0, fixed)})
        robot.until(lambda: diagnosed(robot, "cell/eyes: hand", ERROR, "cannot be used as depth"), show)
        state["format"] = "16UC1; compressedDepth rvl"
        robot.until(
            lambda: detections and len(detections[-1].detections) == 2 and "hand_link" in latest_tf(robot), show
        )
        parent, T_map_link = latest_tf(robot)["hand_link"]
        assert parent == hand[-1].header.frame_id == detections[-1].header.frame_id == "objslam_map"
        assert np.allclose(T_map_link @ T_link_optical, matrix(hand[-1].pose), atol=2 * MM)
        assert matrix(hand[-1].pose)[2, 3] == pytest.approx(frame.T_world_camera[2, 3], abs=3 * MM)  # over the table

        url = next(line.split()[-1] for line in robot.printed if "viewer is at" in line)
        assert robot.until(lambda: len(json.load(urlopen(f"{url}/state")).get("objects", ())) == 2)

        state["top"] = True
        robot.until(lambda: diagnosed(robot, "cell/eyes: top", ERROR, "tf does not join top_depth to top_color"), show)
        robot.send({"/tf_static": transforms(0, fixed | {("top_color", "top_depth"): T_colour_depth})})
        robot.until(lambda: "top_color" in latest_tf(robot) and len(top) > 3, show)
        assert np.allclose(invert(matrix(hand[-1].pose)) @ matrix(top[-1].pose), T_first_second, atol=5 * MM)
        assert not {"hand_optical", "top_depth"} & latest_tf(robot).keys()  # each has a parent already

        robot.until(lambda: diagnosed(robot, "cell/eyes: tracking", ERROR, "No frames for"))
        state |= {"epoch": 0.0, "top": False}  # as when a bag is played again
        robot.until(lambda: stamp_of(hand[-1]) < 1e4, show)
        robot.objslam.send_signal(signal.SIGTERM)
        assert robot.objslam.wait() == 0, robot.printed
    earlier, later = Run.load(tmp_path / "map"), Run.load(tmp_path / "map-2")
    assert list(earlier.other_paths) == ["top"] and len(earlier.map.objects) == 2 and later.times.max() < 1e4
    assert "top.mout is not one of this node's" in "".join(robot.printed)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            ["--ros-args", "-p", "camera.mount:=ceiling"],
            "the parameter camera.mount: input should be 'wrist' or 'fixed'",
        ),
        (["--ros-args", "-p", "camera.colour:=/not a topic"], "ROS cannot start"),
        (["--veiw"], "--veiw: no such option"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, cause, tmp_path):
    ros.stay_on_loopback()
    done = objslam("ros", "--out", tmp_path / "out", *arguments)
    assert done.returncode == 1 and cause in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_tf_is_interpolated_within_what_came_and_survives_bad_transforms_and_a_new_clock():
    tree, at = LiveTree("objslam_", 0.0), lambda x: rigid(None, (x, 0, 0))
    tree.add(transforms(0, {("/wrist", "/camera"): at(10), ("base", "table"): at(1)}), True)
    for step in range(5000):
        tree.add(
            transforms(100 + 0.01 * step, {("base", "wrist"): at(0.01 * step), ("objslam_map", "base"): at(5)}), False
        )
    broken = transforms(150, {("base", "wrist"): at(np.nan), ("base", "table"): at(0)})
    broken.transforms[1].transform.rotation.w = 0.0
    tree.add(broken, False)
    assert np.allclose(tree.at("table", "camera", 149.005), at(49.005 + 10 - 1))
    assert tree.at("base", "camera", 150.1) is None and tree.at("base", "camera", 101) is None
    assert tree.ancestry("camera") == ["camera", "wrist", "base"] and tree.at("base", "elsewhere", 149) is None
    assert tree.link_of("camera") == "wrist" and tree.link_of("table") is None
    tree.add(transforms(1, {("base", "wrist"): at(2)}), False)
    assert np.allclose(tree.at("base", "camera", 1), at(12))
