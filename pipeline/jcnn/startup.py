"""What a short-lived program sets before it imports PyTorch, timm or MLflow."""

import atexit
import gc


def spare_the_collector() -> None:
    """Stop Python from searching their million objects for cycles, again and again and at exit.

    That takes a third of a short command. It holds for the whole process, so programs call it and
    library functions do not.
    """
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
