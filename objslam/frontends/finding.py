"""What a search box or a service answers to some words."""

from dataclasses import replace
from functools import cache

from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.errors import InputError
from objslam.runtime.worker import Worker


class _Looks:
    def find(self, objects: tuple[MapObject, ...], text: str) -> list[int]:
        return [item.id for item in ObjectMap(objects).find(text)]


@cache
def _looks() -> Worker:
    """In a process of its own, since loading the model would hold up a page or a planning scene for seconds."""
    return Worker(f"{__name__}:_Looks", niceness=5)


def find(object_map: ObjectMap, text: str) -> list[MapObject]:
    """The objects that have that name or id; if none has, those that look like it, the best first."""
    if not (words := text.strip().casefold()):
        raise InputError('there is nothing to look for; give some words, such as "the red mug"')
    by_id = {item.id: item for item in object_map.objects}
    named = [item for item in by_id.values() if words in (item.name.casefold(), item.category, str(item.id))]
    if named or not by_id:
        return named
    light = tuple(replace(item, stored_surface=None, correction=None, doubt=None) for item in by_id.values())
    return [by_id[number] for number in _looks().submit("find", light, text).result()]
