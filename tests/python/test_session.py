"""tenlo.Session, beside onnxruntime.InferenceSession."""

import copy
import gc
import multiprocessing
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
import tenlo
from harness import TENLO, assert_same, noise, onnxruntime, oracle, parse, succeed

MODEL = parse("""g (float[n, 3] x, int64[n] k, float[3] bias) => (float[n, 3] y, int64[1, ?] found,
                                                                  int64[] total)
<float[3] bias = {1, 2, 3}> {
    y = Add(x, bias)
    found = NonZero(k)
    total = ReduceSum<keepdims = 0>(k)
}""")
MODEL.producer_name, MODEL.domain, MODEL.model_version = "maker", "example.test", 7
MODEL.doc_string, MODEL.graph.doc_string = "of the model", "of the graph"
onnx.helper.set_model_props(MODEL, {"alphabet": 'a\n"é\\', "empty": ""})
NAMES = ["y", "found", "total"]


def feed_of(n, seed=0):
    return {"x": noise(n, 3, seed=seed), "k": np.arange(seed, seed + n) % 3}


def assert_right(session, feed, plain=None):
    got = dict(zip(NAMES, session.run(None, feed), strict=True))
    assert_same(got, oracle(MODEL, plain or feed))


@pytest.fixture(scope="module", params=["compiled", "interpreted"])
def session(request):
    return tenlo.Session(MODEL, threads=2, interpret=request.param == "interpreted")


def test_results_are_new_arrays_at_every_size(session):
    feeds = [feed_of(n, seed) for seed in range(2) for n in (4, 0, 1, 300)]
    kept = [session.run(None, feed) for feed in feeds]
    for feed, outputs in zip(feeds, kept, strict=True):
        assert_same(dict(zip(NAMES, outputs, strict=True)), oracle(MODEL, feed))
        assert all(array.flags.owndata and array.flags.writeable for array in outputs)
    total, y = session.run(["total", "y"], feeds[0])
    assert (total, y.shape) == (3, (4, 3))


def test_it_describes_the_model_as_onnx_runtime_does(session):
    theirs = onnxruntime.InferenceSession(MODEL.SerializeToString())
    for method in "get_inputs", "get_outputs", "get_overridable_initializers":
        ours, wanted = (getattr(each, method)() for each in (session, theirs))
        assert [(a.name, a.type, a.shape) for a in ours] == [
            (a.name, a.type, a.shape) for a in wanted
        ]
    meta = session.get_modelmeta()
    assert vars(meta) == {key: getattr(theirs.get_modelmeta(), key) for key in vars(meta)}
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_inputs_may_lie_in_any_way(session):
    feed = feed_of(4)
    x = feed["x"]
    misaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(4, 3)
    for same in [
        np.asfortranarray(x),
        np.repeat(x, 2, axis=1)[:, ::2],
        x[::-1].copy()[::-1],
        x.astype(">f4"),
        misaligned,
        x.tolist(),
        memoryview(x),
    ]:
        assert_right(session, {"k": feed["k"].tolist(), "x": same}, feed)
    repeated = np.broadcast_to(x[0], (4, 3))
    assert_right(session, feed | {"x": repeated}, feed | {"x": repeated.copy()})


def test_python_copies_no_contiguous_input(session):
    feed = feed_of(30_000)
    tracemalloc.start()
    outputs = session.run(None, feed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - sum(array.nbytes for array in outputs) < feed["k"].nbytes / 4


def test_a_default_can_be_overridden(session):
    assert_right(session, feed_of(2) | {"bias": noise(3)})
    assert_right(session, feed_of(2))


def test_overriding_a_default_never_runs_another_model(tmp_path, monkeypatch):
    model, feed = copy.deepcopy(MODEL), feed_of(2) | {"bias": noise(3)}
    onnx.save(model, path := tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    of_proto, of_name, of_path = (
        tenlo.Session(source, interpret=True, outputs=iter(NAMES[:1]))
        for source in (model, path.name, path)
    )
    monkeypatch.chdir(tmp_path.parent)
    model.graph.node[0].op_type = "Sub"
    for session in of_proto, of_name:
        np.testing.assert_array_equal(session.run(None, feed), [feed["x"] + feed["bias"]])
    onnx.save(model, tmp_path / "other.onnx")
    (tmp_path / "other.onnx").replace(path)
    with pytest.raises(tenlo.Error, match="has changed"):
        of_path.run(None, feed)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"x": np.zeros((2, 3))}, "input 'x': wrong element type"),
        ({"k": [0.5, 1.5]}, "input 'k': wrong element type"),
        ({"x": noise(2, 4)}, "axis 1 must have size 3"),
        ({"x": noise(5, 3)}, "equal names have equal sizes"),
        ({"x": np.array([["a"]])}, "input 'x': unsupported element type"),
        ({"x": None}, "input 'x': unsupported element type"),
        ({"z": noise(1)}, "unknown input 'z'"),
    ],
)
def test_a_bad_input_is_an_exception(session, change, message):
    with pytest.raises(tenlo.Error, match=message):
        session.run(None, feed_of(2) | change)
    assert_right(session, feed_of(2))


def test_other_mistakes_are_exceptions(session, tmp_path, monkeypatch):
    with pytest.raises(tenlo.Error, match="missing input 'k'"):
        session.run(None, {"x": noise(2, 3)})
    with pytest.raises(tenlo.Error, match="unknown output 'z'; the model has 'y', "):
        session.run(["z"], feed_of(2))
    for source in b"", b"no model", tmp_path / "absent.onnx", tmp_path:
        with pytest.raises(tenlo.Error):
            tenlo.Session(source)
    with pytest.raises(TypeError, match="not int"):
        tenlo.Session(3)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(tenlo.Error, match="no-such-compiler"):
        tenlo.Session(MODEL, dims={"n": 9})


def test_threads_share_a_session(session):
    feeds = [feed_of(50 * (seed % 7), seed) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for feed, (y, found, _) in zip(
            feeds, pool.map(session.run, [None] * 200, feeds), strict=True
        ):
            np.testing.assert_array_equal(y, feed["x"] + np.float32([1, 2, 3]))
            np.testing.assert_array_equal(found, np.nonzero(feed["k"]))


def test_a_forked_process_can_use_a_session(session):
    def child(owned):
        assert_right(owned.pop(), feed_of(30_000))
        gc.collect()

    process = multiprocessing.get_context("fork").Process(target=child, args=[[session]])
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_two_runs_are_inside_a_model_at_once(monkeypatch):
    """Each waits at the `print` until the other is there too."""
    both, lines = threading.Barrier(2, timeout=60), []
    monkeypatch.setattr("builtins.print", lambda text: (both.wait(), lines.append(text)))
    session = tenlo.Session(tenlo.parse("def main(k: int) { print(k); 10 // k }"))
    with ThreadPoolExecutor(2) as pool:
        good, bad = (pool.submit(session.run, None, {"k": k}) for k in (5, 0))
    assert good.result() == [2] and sorted(lines) == ["0", "5"]
    with pytest.raises(tenlo.Error, match="division by zero"):
        bad.result()


def test_it_takes_the_arguments_of_onnx_runtime(tmp_path):
    onnx.save(MODEL, path := tmp_path / "modèle.onnx")
    for options in onnxruntime.SessionOptions(), tenlo.SessionOptions():
        options.intra_op_num_threads, options.log_severity_level = 3, 3
        session = tenlo.InferenceSession(
            path, sess_options=options, providers=["CPUExecutionProvider"]
        )
        assert session.threads == 3
    with pytest.warns(UserWarning, match="not on CUDAExecutionProvider"):
        session = tenlo.Session(path.read_bytes(), None, [("CUDAExecutionProvider", {})])
    assert_right(session, feed_of(3))


@pytest.mark.parametrize("ort", [onnxruntime, tenlo])
def test_everyday_code_runs_with_either_import(ort):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode, options.log_severity_level = ort.ExecutionMode.ORT_SEQUENTIAL, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert ort.get_device() == "CPU" and "CPUExecutionProvider" in ort.get_available_providers()
    session = ort.InferenceSession(MODEL.SerializeToString(), options)
    session.set_providers(["CPUExecutionProvider"])
    running = ort.RunOptions()
    assert session.run(["total"], feed_of(4), running) == [3]
    running.terminate = True
    with pytest.raises(Exception, match="terminate"):
        session.run(None, feed_of(4), running)


def test_options_can_fix_a_dimension():
    options = tenlo.SessionOptions()
    options.add_free_dimension_override_by_name("n", 7)
    assert tenlo.Session(MODEL, options, interpret=True).get_inputs()[0].shape == [7, 3]


def test_each_run_draws_anew_from_the_seed():
    model = parse("g () => (y) { y = RandomUniform<shape = [8]>() }")

    def draws(**options):
        session = tenlo.Session(model, **options)
        return [tuple(session.run(None, {})[0]) for _ in range(2)]

    first = draws()
    assert first == draws(interpret=True)
    assert len({*first, *draws(seed=7)}) == 4


def test_it_can_be_specialised():
    k = np.array([0, 5])
    session = tenlo.Session(MODEL, interpret=True, constants={"k": k}, outputs=["total", "y"])
    assert [(a.name, a.shape) for a in session.get_inputs()] == [("x", [2, 3])]
    assert session.run(None, {"x": noise(2, 3)})[0] == 5
    session = tenlo.Session(MODEL, interpret=True, constants={"x": [[0, 0.5, 1]]})
    assert session.run(["y"], {"k": [1]})[0].tolist() == [[1, 2.5, 4]]
    with pytest.raises(tenlo.Error, match="n <= 2"):
        tenlo.Session(MODEL, interpret=True, assume="n <= 2").run(None, feed_of(3))


def test_ranks_that_the_model_leaves_open():
    model = parse("g (float x, int64[k] size) => (y) { y = Reshape(x, size) }")
    model.graph.input[0].type.tensor_type.ClearField("shape")
    session = tenlo.Session(model, interpret=True, shapes={"x": [None, 3], "size": [3]})
    assert session.run(None, {"x": noise(4, 3), "size": [2, 1, 6]})[0].shape == (2, 1, 6)
    model = parse("""g (float[1, 2] x, bool flat) => (y) {
        y = If(flat) <then_branch = a () => (t) { t = Squeeze(x) },
                      else_branch = b () => (e) { e = Neg(x) }> }""")
    session, x = tenlo.Session(model), noise(1, 2)
    for flat, want in (True, x[0]), (False, -x):
        np.testing.assert_array_equal(
            session.run(None, {"x": x, "flat": flat})[0], want, strict=True
        )


def test_it_loads_a_shared_folder_with_no_compiler(tmp_path, monkeypatch):
    onnx.save(MODEL, tmp_path / "model.onnx")
    succeed(TENLO, "compile", tmp_path / "model.onnx", "--shared", "-o", tmp_path / "out")
    monkeypatch.setenv("CC", "no-such-compiler")
    session = tenlo.Session(tmp_path / "out")
    assert_right(session, feed_of(5))
    assert session.get_modelmeta() == tenlo.Session(MODEL, interpret=True).get_modelmeta()


def test_every_element_type_goes_in_and_out():
    kinds = [np.dtype(code) for code in "efdbhiqBHIQ?"] + [np.dtype(ml_dtypes.bfloat16)]
    for dtype in kinds:
        name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype)).lower()
        model = parse(f"g ({name}[2, 2] x) => (y) {{ y = Transpose(x) }}")
        session, x = tenlo.Session(model, interpret=True), np.array([[0, 1], [0, 3]]).astype(dtype)
        (y,) = session.run(None, {"x": x})
        assert (y.dtype, y.tolist()) == (dtype, x.T.tolist())
        assert session.get_outputs()[0].type == f"tensor({name})"
