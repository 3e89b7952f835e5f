"""Let requests that wait at the same time share one pass through the model."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from jcnn import cluster
from jcnn.device import Device, images_a_batch
from jcnn.evaluation.predict import assess_pixels
from jcnn.models.classifier import Assessment, Classifier


class Batcher:
    """Runs the model in one thread, as several would only fight over the cores. Nothing is delayed.

    Attributes:
        thread: Takes any other work that runs the model.
    """

    def __init__(self, load: Callable[[], Classifier], device: Device) -> None:
        # Loading too: a second thread's OpenMP team makes the first one sleep between operations.
        self.device, self.thread = device, ThreadPoolExecutor(1)
        self.model = self.thread.submit(load).result()
        self.thread.submit(device.place, self.model.eval()).result()
        self._waiting: deque[tuple[np.ndarray, Future[Assessment]]] = deque()

    def assess(self, pixels: np.ndarray) -> Assessment:
        """Answer fitted images, (batch, height, width, 3). Any thread may call it."""
        self._waiting.append((pixels, answer := Future[Assessment]()))
        self.thread.submit(self._answer_some)
        return answer.result()

    def _answer_some(self) -> None:
        room, taken = images_a_batch(self.model.spec.size, self.device.where), []
        while self._waiting and room > 0:
            taken.append(self._waiting.popleft())
            room -= len(taken[-1][0])
        if not taken:  # An earlier pass took this call's images along.
            return
        batches, answers = zip(*taken, strict=True)
        try:
            (said,) = cluster.run_here(
                assess_pixels, self.model, self.device, [np.concatenate(batches)]
            )
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
            return
        parts = (column.split([len(batch) for batch in batches]) for column in said)
        for answer, *own in zip(answers, *parts, strict=True):
            answer.set_result(Assessment(*own))
