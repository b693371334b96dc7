"""What a search box or a service answers to some words."""

from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.errors import InputError


def find(object_map: ObjectMap, text: str) -> list[MapObject]:
    """The objects that have that name or id; if none has, those that look like it, which takes a large model."""
    if not (words := text.strip().casefold()):
        raise InputError('there is nothing to look for; give some words, such as "the red mug"')
    named = [item for item in object_map.objects if words in (item.name.casefold(), item.category, str(item.id))]
    return named if named or not object_map.objects else object_map.find(text)
