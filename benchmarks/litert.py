"""Times a model on LiteRT with XNNPACK: `litert.py MODEL THREADS`.

Each line of input is a number of seconds. It runs the model for that long, and answers with the
seconds that the quickest run took.
"""

# LiteRT has no annotations.
# mypy: allow-untyped-calls

import sys
import time

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def load(path: str, threads: int) -> Interpreter:
    """An interpreter whose inputs are random, in the ranges of `Model::random_inputs`."""
    interpreter = Interpreter(path, num_threads=threads)
    interpreter.allocate_tensors()
    random = np.random.default_rng(0)
    for port in interpreter.get_input_details():
        kind = np.dtype(port["dtype"])
        if kind.kind == "f":
            values = random.uniform(-1, 1, port["shape"])
        else:
            end = 256**kind.itemsize if kind.itemsize <= 2 else 2
            values = random.integers(0, end, port["shape"])
        interpreter.set_tensor(port["index"], values.astype(kind))
    return interpreter


def quickest(interpreter: Interpreter, seconds: float) -> float:
    """The least time of the runs that fit in `seconds`, and of at least two."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    """Answers until the input ends."""
    interpreter = load(sys.argv[1], int(sys.argv[2]))
    for line in sys.stdin:
        print(quickest(interpreter, float(line)), flush=True)


if __name__ == "__main__":
    main()
