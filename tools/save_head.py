"""Copy a checkpoint for the model zoo, without its backbone. Usage: save_head.py SOURCE TARGET"""

import sys

from wsod_d2.engine.zoo import save_head
from wsod_d2.errors import exit_on_bad_input

if __name__ == "__main__":
    with exit_on_bad_input():
        save_head(*sys.argv[1:])
