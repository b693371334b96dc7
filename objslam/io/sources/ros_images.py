"""The pixels of ROS image messages."""

import io
from typing import Any

import cv2
import numpy as np

from objslam.core.frame import MAX_SIDE
from objslam.geometry.arrays import Array, kernel
from objslam.io.sources.images import decoded

TO_RGB = {
    "bgr8": cv2.COLOR_BGR2RGB,
    "rgba8": cv2.COLOR_RGBA2RGB,
    "bgra8": cv2.COLOR_BGRA2RGB,
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUYV,
}
CHANNELS = {"rgb8": 3, "bgr8": 3, "rgba8": 4, "bgra8": 4, "yuv422": 2, "yuv422_yuy2": 2}
DEPTH_TYPES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
DEPTH_HEADER = 12  # bytes: the codec, and two floats that quantise inverse depth


def kind_of(message: Any) -> str | None:
    """Either "colour", "depth" or neither."""
    encoding = _encoding(message)
    return "depth" if encoding in DEPTH_TYPES else "colour" if encoding in (*CHANNELS, "jpeg", "jpg", "png") else None


def is_unusable(message: Any) -> bool:
    """A recording of all topics has every transport of each image, also those that cannot carry it."""
    if hasattr(message, "encoding"):
        return False
    if "compressedDepth" in message.format:
        return kind_of(message) != "depth"
    return kind_of(message) == "depth" and "png" not in message.format


def _encoding(message: Any) -> str:
    return str(message.encoding if hasattr(message, "encoding") else message.format).partition(";")[0].strip().lower()


def _raw(message: Any, dtype: str, channels: int) -> Array:
    rows = message.data.reshape(message.height, message.step)[:, : message.width * channels * int(dtype[1])]
    pixels = rows.view((">" if message.is_bigendian else "<") + dtype).astype(dtype)
    return np.asarray(pixels.reshape(message.height, message.width, channels))


def _decoded(data: Array, flags: int) -> Array:
    if (image := decoded("an image in the bag", io.BytesIO(data.tobytes()), flags)) is None:
        raise ValueError("not a readable image")
    return np.asarray(image)


@kernel
def _run_length_decoded(words: Array, count: int) -> Array:
    """RVL: runs of zeros and of zigzag deltas, each number in nibbles of three bits and a bit that says "more"."""
    out, filled, zeros_next, values_left, previous, number, shift = np.zeros(count, np.uint16), 0, True, 0, 0, 0, 0
    for index in range(8 * len(words)):
        nibble = (int(words[index // 8]) >> (28 - 4 * (index % 8))) & 15
        number, shift = number | (nibble & 7) << shift, min(shift + 3, 33)
        if nibble & 8:
            continue
        if filled >= count:
            break
        if values_left:
            previous += (number >> 1) ^ -(number & 1)
            out[filled], filled, values_left = previous, filled + 1, values_left - 1
        elif zeros_next:
            filled, zeros_next = filled + number, False
        else:
            values_left, zeros_next = number, True
        number = shift = 0
    return out


def colour_of(message: Any) -> Array:
    if not hasattr(message, "encoding"):
        return _decoded(message.data, cv2.IMREAD_COLOR_RGB)
    image = _raw(message, "u1", CHANNELS[name := _encoding(message)])
    return cv2.cvtColor(image, TO_RGB[name]) if name in TO_RGB else image


def depth_of(message: Any) -> Array:
    """Counts as uint16, or metres as float32."""
    dtype = DEPTH_TYPES[_encoding(message)]
    if hasattr(message, "encoding"):
        return _raw(message, dtype, 1)[..., 0]
    if "compressedDepth" not in message.format:
        counts = _decoded(message.data, cv2.IMREAD_UNCHANGED)
    elif message.format.endswith("rvl"):
        words = np.frombuffer(message.data[DEPTH_HEADER:].tobytes(), "<u4")
        width, height = map(int, words[:2])
        if max(width, height) > MAX_SIDE:
            raise ValueError("not a readable image")
        counts = _run_length_decoded(words[2:], width * height).reshape(height, width)
    else:
        counts = _decoded(message.data[DEPTH_HEADER:], cv2.IMREAD_UNCHANGED)
    if counts.dtype != np.uint16:
        raise ValueError("its depth was compressed to 8 bits")
    if dtype == "u2":
        return counts
    a, b = np.frombuffer(message.data[4:DEPTH_HEADER].tobytes(), "<f4")
    return np.divide(a, counts - b, out=np.zeros(counts.shape, np.float32), where=counts > 0)
