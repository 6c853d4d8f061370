"""Saliency maps, from the user's files or from a self-supervised transformer."""

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_backbone
from torch import Tensor

from wsod_d2.config import default_config
from wsod_d2.data.saliency_maps import read_saliency
from wsod_d2.engine.stages.base import Sample, Stage
from wsod_d2.labeling.saliency import LONG_EDGE, border_saliency
from wsod_d2.modeling.precision import precision_key


class SaliencyStage(Stage):
    name = "saliency"
    fields = ("digest", "saliency_digest")

    def __init__(self, cfg: CfgNode) -> None:
        self.built_in = not cfg.DATASETS.SALIENCY_MAPS
        source = cfg.MODEL.SALIENCY, precision_key(cfg)
        super().__init__(cfg, self.built_in and source)

    def fit(self) -> None:
        if self.built_in:
            model, cfg = self.cfg.MODEL, default_config()
            cfg.MODEL.update(DEVICE=model.DEVICE, PRECISION=model.PRECISION)
            cfg.MODEL.BACKBONE.NAME = "build_timm_vit_backbone"
            cfg.MODEL.TIMM.update({k: model.SALIENCY[k] for k in ("NAME", "PRETRAINED", "PATCHES")})
            torch.manual_seed(0)  # matters only without pretrained weights
            self.backbone = build_backbone(cfg).to(model.DEVICE)

    def compute(self, sample: Sample) -> dict[str, Tensor]:
        image = sample.rgb
        if self.built_in:
            batch = self.backbone.resample(image[None]).to(self.cfg.MODEL.DEVICE)
            saliency = 255 * border_saliency(self.backbone(batch / 255)["last"][0]).cpu().numpy()
        else:
            saliency = read_saliency(sample.record["saliency_file"])
        size = np.array([image.shape[2], image.shape[1]])
        size = np.maximum(np.rint(size * min(1, LONG_EDGE / size.max())), 1).astype(int)
        return {"saliency": torch.from_numpy(cv2.resize(saliency, size.tolist())).round().byte()}
