"""How many objects of real single views get a grasp, of those that fit a Panda's jaws and carry nothing."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from objslam import Config, Slam, open_recording
from objslam.io.sources.images import read_masks

# Model-labelled, from the pictures and the sizes of their points: by frame of OSD, the true masks of things that have a
# rim or are at most 74 mm across as they lie.
FIT_AND_FREE = {
    2: [3], 5: [1, 2, 3, 4], 11: [2, 3], 13: [2, 4], 18: [2], 25: [3, 4, 5], 27: [1, 4, 5, 6], 32: [2, 3, 6, 7],
    34: [5, 7], 36: [9, 12, 13, 16], 41: [2, 5, 7, 10, 11, 13, 15],
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("osd", type=Path, help="the folder of OSD's frames, with truth/")
    parser.add_argument("--true-masks", action="store_true", help="in place of the detector's")
    arguments, counts = parser.parse_args(), Counter[str]()
    for index, frame in enumerate(open_recording(arguments.osd)):
        if index not in FIT_AND_FREE:
            continue
        truth = read_masks(arguments.osd / f"truth/{index:06d}.png")
        with Slam(Config(mapper_process=False)) as slam:
            slam.process(replace(frame, masks=truth) if arguments.true_masks else frame)
            run = slam.finish()
        assert run.keyframes[0].masks
        planned = {each.object_id: each for each in run.grasps()}
        for label in FIT_AND_FREE[index]:
            found = planned.get(int(np.bincount(run.keyframes[0].masks.labels[truth.labels == label]).argmax()))
            if found and found.grasps:
                counts["presumed" if all(each.presumed for each in found.grasps) else "seen"] += 1
            else:
                counts["view" if found and found.view is not None else "none"] += 1
                print(f"{index}/{label}: {found.reason if found else 'not mapped'}", flush=True)
    print(f"{counts['seen'] + counts['presumed']} of {counts.total()} get a grasp: {dict(counts)}")


if __name__ == "__main__":
    main()
