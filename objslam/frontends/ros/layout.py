"""What the tracking node knows of the robot, and the map's node needs. It goes between their processes as JSON."""

from pydantic import BaseModel
from rclpy.qos import DurabilityPolicy, QoSProfile

TOPIC = "_layout"
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Held(BaseModel):
    link: str
    touch_links: list[str]
    T_link_object: list[list[float]]


class Layout(BaseModel):
    base: str = ""
    held: dict[int, Held] = {}
