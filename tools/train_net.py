#!/usr/bin/env python
"""Train or evaluate a config, with the arguments of Detectron2's script of the same name."""

import argparse

import torch
from detectron2.engine import default_argument_parser, default_setup, launch
from detectron2.evaluation import verify_results
from detectron2.utils import comm
from detectron2.utils.logger import setup_logger

from wsod_d2 import load_config
from wsod_d2.engine.run import Run
from wsod_d2.errors import exit_on_bad_input


def main(args: argparse.Namespace) -> None:
    with exit_on_bad_input():
        run = Run(load_config(args.config_file, args.opts), args.eval_only)
        default_setup(run.cfg, args)
        setup_logger(run.cfg.OUTPUT_DIR, comm.get_rank(), name="wsod_d2")
        results = run.evaluate(args.resume) if args.eval_only else run.train(args.resume)
    if results and run.cfg.DATASETS.TEST:
        verify_results(run.cfg, results[run.cfg.DATASETS.TEST[0]])


if __name__ == "__main__":
    parser = default_argument_parser()
    arguments = parser.parse_args()
    if not arguments.config_file:
        parser.error("--config-file is required")
    if not torch.cuda.is_available():
        print("No GPU found: running as one process on the CPU.")
        main(arguments)
    else:
        launch(
            main,
            max(arguments.num_gpus, 1),
            num_machines=arguments.num_machines,
            machine_rank=arguments.machine_rank,
            dist_url=arguments.dist_url,
            args=(arguments,),
        )
