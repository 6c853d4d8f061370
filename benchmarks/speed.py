"""Time a config from JPEG files to boxes through each interface, each with an empty cache.

Usage: speed.py OUTPUT_FOLDER CONFIG [IMAGES TAGS]. With IMAGES and TAGS, `wsod` and `Detector` are
timed on them too. Run it on an idle machine.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

TRAIN_NET = Path(__file__).parents[1] / "tools/train_net.py"
WSOD = Path(sys.executable).with_name("wsod")
DETECTOR_CALLS = 100


def timed(title: str, folder: Path, *command: str | Path) -> float:
    """Run a command with its log and cache in the new `folder`, and return when it started."""
    folder.mkdir(parents=True)
    start = time.time()
    with open(folder / "console.txt", "w") as log:
        environment = {**os.environ, "WSOD_CACHE": str(folder / "cache")}
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed; see {log.name}")
    print(f"{title}: {time.time() - start:.0f} s, peak memory {usage.ru_maxrss / 1e6:.1f} GB")
    return start


def time_detector(run: Path, images: Path) -> None:
    from wsod_d2 import Detector
    from wsod_d2.data.images import list_images

    detector, names = Detector.load(run), list_images(images)[:DETECTOR_CALLS]
    detector(images / names[0])
    start = time.perf_counter()
    for name in names:
        detector(images / name)
    print(f"Detector: {(time.perf_counter() - start) / len(names):.3f} s an image")


def main(output: str, config: str, images: str = "", tags: str = "") -> None:
    run = Path(output, "train_net")
    command = sys.executable, TRAIN_NET, "--config-file", config, "OUTPUT_DIR", run
    start = timed("train_net.py, with evaluation", run, *command)
    print(f"  to the trained model: {(run / 'model_final.pth').stat().st_mtime - start:.0f} s")
    if images:
        run, found = Path(output, "train"), Path(output, "predict")
        timed(
            "wsod train",
            run,
            WSOD,
            "train",
            images,
            f"--tags={tags}",
            f"--output={run}",
            f"--config={config}",
        )
        timed("wsod predict", found, WSOD, "predict", run, images, f"--output={found}/out.json")
        time_detector(run, Path(images))


if __name__ == "__main__":
    main(*sys.argv[1:])
