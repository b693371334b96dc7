"""Frames written as the real drivers write them."""

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from objslam.geometry.rig import Lens
from objslam.io.sources.realsense import Optics, Shot, sdk
from objslam.io.sources.realsense_writer import RealSenseWriter, add_stream

EPOCH = 1.7e9
COLOUR_FRAME = "camera_color_optical_frame"


def write_realsense(path, frames, unit=0.0001, optics=None):
    lens = Lens(frames[0].camera)
    writer = RealSenseWriter(path, optics or Optics(lens, lens, np.eye(4), unit, 30))
    for frame in frames:
        counts = np.rint(frame.depth / unit).clip(0, 65535).astype(np.uint16)
        writer.write(Shot(frame.colour, counts, EPOCH + frame.time, EPOCH + frame.time))
    writer.close()
    return path


def write_as_camera(path, camera, pairs, colour_format="rgb8", domains=("global_time", "global_time")):
    """Each pair is colour and depth pixels, their stamps, and when they reached the host, in seconds."""
    rs = sdk()
    device = rs.software_device()
    colour, depth = sensors = [device.add_sensor(name) for name in ("RGB Camera", "Stereo Module")]
    depth_profile, stream = add_stream(depth, "depth", Lens(camera), 30, 1), rs.video_stream()
    stream.type, stream.uid, stream.index, stream.fps = rs.stream.color, 2, 0, 30
    stream.intrinsics, stream.width, stream.height = depth_profile.as_video_stream_profile().intrinsics, *camera[4:]
    stream.fmt, stream.bpp = getattr(rs.format, colour_format), pairs[0][0][0].shape[2]
    profiles, same_place = [colour.add_video_stream(stream), depth_profile], rs.extrinsics()
    same_place.rotation, same_place.translation = np.eye(3).ravel().tolist(), [0, 0, 0]
    depth_profile.register_extrinsics_to(profiles[0], same_place)
    depth.add_read_only_option(rs.option.depth_units, 0.001)
    recorder = rs.recorder(str(path), device, False)
    for sensor, profile in zip(sensors, profiles, strict=True):
        sensor.open(profile)
        sensor.start(lambda _: None)
    for number, (images, stamps, arrival) in enumerate(pairs, 1):
        for sensor, profile, image, stamp, domain in zip(sensors, profiles, images, stamps, domains, strict=True):
            frame = rs.software_video_frame()
            frame.pixels, (frame.stride, frame.bpp), frame.frame_number = image, image.strides[:2], number
            frame.timestamp, frame.domain = 1000 * stamp, getattr(rs.timestamp_domain, domain)
            frame.profile, frame.depth_units = profile.as_video_stream_profile(), 0.001
            sensor.set_metadata(rs.frame_metadata_value.time_of_arrival, round(1000 * arrival))
            sensor.on_video_frame(frame)
    for sensor in sensors:
        sensor.stop()
        sensor.close()
    del recorder
    return path


def run_length_encoded(counts):
    nibbles, previous, flat, i = [], 0, counts.ravel().tolist(), 0

    def put(number):
        while number >> 3:
            nibbles.append(number & 7 | 8)
            number >>= 3
        nibbles.append(number)

    while i < len(flat):
        start = next((j for j in range(i, len(flat)) if flat[j]), len(flat))
        end = next((j for j in range(start, len(flat)) if not flat[j]), len(flat))
        put(start - i)
        put(end - start)
        for value in flat[start:end]:
            put((value - previous) << 1 ^ (value - previous) >> 31)
            previous = value
        i = end
    words = np.reshape(nibbles + [0] * (-len(nibbles) % 8), (-1, 8)) @ (16 ** np.arange(7, -1, -1))
    return np.r_[counts.shape[::-1], words].astype("<u4").tobytes()


class BagWriter:
    """Its kind is "ros1", "sqlite" or "mcap"."""

    def __init__(self, path, kind):
        self.ros1, self.connections = kind == "ros1", {}
        self.store = get_typestore(Stores.ROS1_NOETIC if self.ros1 else Stores.ROS2_HUMBLE)
        if self.ros1:
            self.store.register(
                get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
            )
        plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        self.writer = rosbag1.Writer(path) if self.ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin)

    def __enter__(self):
        self.writer.open()
        return self

    def __exit__(self, *_):
        self.writer.close()

    def make(self, name, *fields):
        return self.store.types[name.replace("/", "/msg/")](*fields)

    def header(self, time, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(round((EPOCH + time) * 1e6) * 1000, 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, stamp, frame)

    def write(self, topic, time, message):
        name = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, name, typestore=self.store)
        serialise = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        self.writer.write(self.connections[topic], int((EPOCH + time) * 1e9), serialise(message, name))

    def camera_info(self, topic, camera, frame=COLOUR_FRAME, distortion=(0.0,) * 5):
        region, K = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False), camera.matrix
        matrices = np.array(distortion), K.ravel(), np.eye(3).ravel(), np.c_[K, np.zeros(3)].ravel()
        fields = self.header(0, frame), camera.height, camera.width, "plumb_bob", *matrices, 0, 0, region
        self.write(topic, 0, self.make("sensor_msgs/CameraInfo", *fields))

    def image(self, topic, time, pixels, encoding, frame=COLOUR_FRAME, late=0.0, padding=0):
        rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
        fields = *pixels.shape[:2], encoding, pixels.dtype.byteorder == ">", rows.shape[1], rows.ravel()
        self.write(topic, time + late, self.make("sensor_msgs/Image", self.header(time, frame), *fields))

    def compressed(self, topic, time, form, data):
        fields = self.header(time, COLOUR_FRAME), form, np.frombuffer(data, np.uint8)
        self.write(topic, time, self.make("sensor_msgs/CompressedImage", *fields))

    def transform(self, topic, time, parent, child, T):
        rotation = self.make("geometry_msgs/Quaternion", *Rotation.from_matrix(T[:3, :3]).as_quat())
        pose = self.make("geometry_msgs/Transform", self.make("geometry_msgs/Vector3", *T[:3, 3]), rotation)
        stamped = self.make("geometry_msgs/TransformStamped", self.header(time, parent), child, pose)
        self.write(topic, time, self.make("tf2_msgs/TFMessage", [stamped]))

    def frames(self, frames, depth="16UC1", colour="rgb8", name="/camera"):
        colours, depths = f"{name}/color/image_raw", f"{name}/aligned_depth_to_color/image_raw"
        for topic in (colours, depths):
            self.camera_info(topic.replace("image_raw", "camera_info"), frames[0].camera)
        for frame in frames:
            time, counts = frame.time, np.rint(1000 * frame.depth).astype(np.uint16)
            if colour == "png":
                data = cv2.imencode(".png", frame.colour[..., ::-1])[1]
                self.compressed(f"{colours}/compressed", time, "rgb8; png compressed bgr8", data)
            else:
                self.image(colours, time, frame.colour[..., :: 1 if colour == "rgb8" else -1], colour, padding=4)
            header = np.array([0, 10100, -1009], "<f4").tobytes()
            if depth == "16UC1":
                self.image(depths, time, counts.astype(">u2"), depth, late=0.1)
            elif depth == "32FC1":
                self.image(depths, time, np.where(counts > 0, frame.depth, np.float32(np.nan)), depth)
            elif depth.endswith("rvl"):
                self.compressed(f"{depths}/compressedDepth", time, depth, header + run_length_encoded(counts))
            else:
                if depth.startswith("32FC1"):
                    counts = (np.rint(10100 / frame.depth.clip(0.2) - 1009) * (counts > 0)).astype(np.uint16)
                self.compressed(
                    f"{depths}/compressedDepth", time, depth, header + cv2.imencode(".png", counts)[1].tobytes()
                )
