"""Runs models on LiteRT's reference kernels, twice each.

The folder that is given holds <n>.tflite, and <n>.inputs with the bytes of all its inputs. For each
model it prints a line of JSON: the shape and the bytes of every output of both runs, or an error.
With a file <n>.optimized, the model runs on the default kernels.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def run(model: Path) -> list[tuple[list[int], list[int]]]:
    kernels = OpResolverType.BUILTIN_REF
    if model.with_suffix(".optimized").exists():
        kernels = OpResolverType.AUTO
    untyped: Any = Interpreter  # LiteRT has no annotations.
    interpreter = untyped(str(model), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    data = model.with_suffix(".inputs").read_bytes()
    outputs = []
    for _ in range(2):
        offset = 0
        for port in interpreter.get_input_details():
            values = np.frombuffer(data, port["dtype"], port["shape"].prod(), offset)
            interpreter.set_tensor(port["index"], values.reshape(port["shape"]))
            offset += values.nbytes
        interpreter.invoke()
        for port in interpreter.get_output_details():
            values = interpreter.get_tensor(port["index"])
            outputs.append((list(values.shape), list(values.tobytes())))
    return outputs


def main() -> None:
    models = Path(sys.argv[1]).glob("*.tflite")
    for model in sorted(models, key=lambda path: int(path.stem)):
        try:
            print(json.dumps(run(model)), flush=True)
        except (RuntimeError, ValueError) as error:
            print(json.dumps(str(error)), flush=True)


if __name__ == "__main__":
    main()
