"""From a hand's measurements to what the network reads, for arrays or tensors with any leading axes."""

from objslam.perception.layers import Layers, Values
from objslam.perception.world.network import Senses
from objslam.perception.world.rig import Rig


def senses_of(
    layers: Layers, rig: Rig, depth: Values, hand: Values, joints: Values, action: Values, contacts: Values
) -> Senses:
    """Depths are float32 metres with 0 for none. Contacts are -1 or 1, or 0 if they are unknown."""
    xp = layers.xp
    lower, upper = xp.asarray(rig.linkage.limits.T, dtype=joints.dtype, device=joints.device)
    joints, action = (4 * (each - (lower + upper) / 2) / (upper - lower + 1e-6) for each in (joints, action))
    pictures = [
        picture[..., None]
        for each in (depth, hand)
        for picture in (((each - rig.range) / rig.size).clip(-3, 3), xp.sign(each))
    ]
    return Senses(*pictures, xp.concatenate([joints, 3 * (action - joints), 0.7 * contacts], axis=-1))  # type: ignore[call-arg]
