"""imagecorruptions, on the images in a file. A request may name a file for the result."""

import time
import warnings

import numpy as np
from imagecorruptions import corrupt

from benchmarks.peers import Line

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    line, seconds = Line(), None
    images = np.load(line.settings["images"])
    corrupt(images[0], 1, "glass_blur")  # Numba compiles it now, and not on the clock.
    np.random.seed(0)
    while True:
        cells, out = line.reply(seconds)
        started = time.perf_counter()
        copies = [corrupt(image, severity, name) for name, severity in cells for image in images]
        seconds = time.perf_counter() - started
        if out:
            np.save(out, np.stack(copies))
