"""One image of a tactile sensor, as a tracker needs it."""

from typing import NamedTuple

from objslam.core.contact import Contact
from objslam.geometry.arrays import Array


class GelReading(NamedTuple):
    gel: str  # readings of one name are one sensor's
    time: float
    T_world_sensor: Array
    contact: Contact | None = None  # None if nothing touches

    def moved(self, T_new_world: Array) -> "GelReading":
        contact = self.contact and self.contact.moved(T_new_world)
        return self._replace(T_world_sensor=T_new_world @ self.T_world_sensor, contact=contact)
