"""A trained detector, from its checkpoint alone."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from detectron2.structures import Instances
from PIL import Image, ImageOps

from wsod_d2.data.images import from_bgr, read_image, to_tensor
from wsod_d2.data.transforms import inference_edge, resize
from wsod_d2.engine.checkpoint import FINAL_CHECKPOINT, read_checkpoint, stored_config
from wsod_d2.engine.zoo import shipped_detectors
from wsod_d2.errors import InputError
from wsod_d2.files import StrPath


class Detector:
    """Finds objects in images.

    Example:
        >>> detector = Detector.load("runs/birds")
        >>> found = detector("photo.jpg")
        >>> [detector.class_names[i] for i in found.pred_classes[found.scores > 0.5]]
    """

    def __init__(self, cfg: CfgNode, model: Any, class_names: list[str]) -> None:
        self.cfg = cfg
        self.model = model.eval()
        self.class_names = class_names

    @classmethod
    def load(cls, run: StrPath, device: str | None = None) -> "Detector":
        """Open a run folder, a checkpoint file, or else a shipped detector such as "voc2007/fast",
        by default on the GPU if there is one."""
        path, shipped = Path(run, FINAL_CHECKPOINT), shipped_detectors()
        if not Path(run).is_dir():
            path = Path(run) if Path(run).exists() else shipped.get(Path(run).as_posix(), Path(run))
        if not path.is_file():
            raise InputError(
                f"{path}: not found; give the folder or checkpoint of a finished run, or a shipped "
                f"detector ({', '.join(shipped)})"
            )
        checkpoint = read_checkpoint(path)
        cfg = stored_config(checkpoint, path)
        if cfg.MODEL.META_ARCHITECTURE == "ContextClassifier":
            raise InputError(f"{path}: is a context classifier, not a detector")
        cfg.MODEL.WEIGHTS = str(path)
        cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
        model = build_model(cfg)
        model.load_state_dict(checkpoint["model"])
        return cls(cfg, model, checkpoint["wsod"]["class_names"])

    @torch.no_grad()
    def __call__(self, image: StrPath | Image.Image | np.ndarray) -> Instances:
        """Detect in a file, a PIL image, or an (H, W, 3) uint8 BGR array as OpenCV reads it.

        Returns:
            `pred_boxes` (XYXY in the upright image), `scores` and `pred_classes`, best first.
        """
        if isinstance(image, Image.Image):
            image = np.array(ImageOps.exif_transpose(image).convert("RGB"))[:, :, ::-1]
        if not isinstance(image, np.ndarray):
            image = read_image(image)
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise InputError(
                f"expected an (H, W, 3) uint8 BGR array, not {image.shape} {image.dtype}"
            )
        limits = inference_edge(self.cfg), self.cfg.INPUT.MAX_SIZE_TEST
        pixels = to_tensor(resize(from_bgr(image, self.cfg.INPUT.FORMAT), *limits))
        [output] = self.model(
            [{"image": pixels, "height": image.shape[0], "width": image.shape[1]}]
        )
        return output["instances"].to("cpu")
