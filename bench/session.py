"""What Session.run adds to a call, beside what ONNX Runtime's run does.

The model has MiniLM's interface and next to no work, so a call is all overhead. It needs the
package installed.
"""

import itertools
import os
import timeit
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import tenlo

GRAPH = """
<ir_version: 9, opset_import: ["": 18]>
g (int64[b, s] ids, int64[b, s] mask, int64[b, s] types) => (int64[b, s] out) {
  out = Max(ids, mask, types)
}
"""


def microseconds(session: Any, shapes: list[tuple[int, int]]) -> float:
    names = [each.name for each in session.get_inputs()]
    feeds = itertools.cycle([{n: np.ones(shape, np.int64) for n in names} for shape in shapes])
    calls = 2000
    rounds = timeit.repeat(lambda: session.run(None, next(feeds)), number=calls, repeat=9)
    return float(np.median(rounds)) / calls * 1e6


def main() -> None:
    model = onnx.parser.parse_model(GRAPH).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = tenlo.Session(model, options), onnxruntime.InferenceSession(model, options)
    cases = {
        "the same sizes": [(1, 16)],
        "new sizes in every call": [(b, s) for b in range(1, 21) for s in range(1, 21)],
    }
    print(f"{'microseconds for a call':28}{'tenlo':>8}{'ONNX Runtime':>14}{'ratio':>8}")
    for name, shapes in cases.items():
        ours, theirs = (microseconds(session, shapes) for session in sessions)
        print(f"{name:28}{ours:8.1f}{theirs:14.1f}{ours / theirs:8.2f}")


if __name__ == "__main__":
    main()
