"""Files as they come: the ways in which ONNX lets one model be written, and broken ones."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from tests.conformance.engine import Refused, assert_close
from tests.conformance.test_exports import read

X = {"x": np.float32([[1, -2]])}


def parse(text, opset=18):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')


def answer(engine, model):
    return engine.load(model).run(X)["y"].tolist()


def save_with_external_data(folder):
    path, inputs, expected = read("torchscript_stacked")
    folder.mkdir()
    options = {"location": "weights.bin", "size_threshold": 0, "convert_attribute": True}
    onnx.save(onnx.load(path), folder / "model.onnx", save_as_external_data=True, **options)
    return folder / "model.onnx", inputs, expected


def rewrite_external(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(e for e in model.graph.initializer[0].external_data if e.key == key).value = value
    path.write_bytes(model.SerializeToString())


def test_external_data(engine, tmp_path):
    path, inputs, expected = save_with_external_data(tmp_path / "model")
    assert_close(engine.load(path).run(inputs), expected)


def test_new_external_weights_change_the_fingerprint(engine, tmp_path):
    path, _, _ = save_with_external_data(tmp_path / "model")
    before = engine.load(path).fingerprint
    weights = path.parent / "weights.bin"
    contents = bytearray(weights.read_bytes())
    contents[0] ^= 1
    weights.write_bytes(contents)
    assert engine.load(path).fingerprint != before


def test_external_data_in_a_kubernetes_volume(engine, tmp_path):
    _, inputs, expected = save_with_external_data(tmp_path / "..2027_01_01")
    (tmp_path / "..data").symlink_to("..2027_01_01")
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    assert_close(engine.load(tmp_path / "model.onnx").run(inputs), expected)


def cache_as_hugging_face_does(folder, cache, shared):
    """The files named in `shared` go to the store of all repositories. Returns the model's link."""
    blobs, snapshot = cache / "models--a--b/blobs", cache / "models--a--b/snapshots/1f/onnx"
    for each in (blobs, snapshot, cache / "blobs"):
        each.mkdir(parents=True)
    (cache / "blobs/.huggingface-shared-blobs").write_text("1\n")
    for name, blob in (("model.onnx", "aa01"), ("weights.bin", "bb02")):
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
        if name in shared:
            (cache / "blobs" / blob[:2]).mkdir()
            (blobs / blob).symlink_to(f"../../blobs/{blob[:2]}/{blob}")
        (folder / name).rename((blobs / blob).resolve())
    return snapshot / "model.onnx"


@pytest.mark.parametrize("shared", [[], ["weights.bin"], ["model.onnx", "weights.bin"]])
def test_external_data_in_a_hugging_face_cache(engine, tmp_path, shared):
    path, inputs, expected = save_with_external_data(tmp_path / "model")
    path = cache_as_hugging_face_does(path.parent, tmp_path / "hub", shared)
    assert_close(engine.load(path).run(inputs), expected)


@pytest.mark.parametrize("target", ["hub/token", "hub/a/b/token", "other/blobs/bb/bb02"])
def test_a_link_in_a_cache_must_lead_to_its_blobs(engine, tmp_path, target):
    for cache in ("other", "hub"):
        path, _, _ = save_with_external_data(tmp_path / f"model-{cache}")
        path = cache_as_hugging_face_does(path.parent, tmp_path / cache, ["weights.bin"])
    link, outside = path.with_name("weights.bin"), tmp_path / target
    outside.parent.mkdir(parents=True, exist_ok=True)
    outside.write_bytes(link.read_bytes())
    link.unlink()
    link.symlink_to(outside)
    with pytest.raises(Refused, match="outside the model"):
        engine.load(path)


@pytest.mark.parametrize("route", ["../outside.bin", "link.bin", "gone/../link.bin", "absolute"])
def test_external_data_must_be_inside_the_folder(engine, tmp_path, route):
    path, _, _ = save_with_external_data(tmp_path / "model")
    outside = tmp_path / "outside.bin"
    outside.write_bytes((path.parent / "weights.bin").read_bytes())
    (path.parent / "link.bin").symlink_to(outside)
    rewrite_external(path, "location", str(outside) if route == "absolute" else route)
    with pytest.raises(Refused, match="missing" if "gone" in route else "outside the model"):
        engine.load(path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "gone.bin", "'gone.bin' is missing"),
        ("offset", "99999999", "cannot read"),
        ("offset", "-4", "expected a number of bytes"),
        ("length", "3", "has 3 bytes"),
    ],
)
def test_damaged_external_data(engine, tmp_path, key, value, message):
    path, _, _ = save_with_external_data(tmp_path / "model")
    rewrite_external(path, key, value)
    with pytest.raises(Refused, match=message):
        engine.load(path)


@pytest.mark.parametrize("name", ["keras_loops", "torchscript_attention"])
def test_nodes_in_any_order(engine, name):
    def reverse(graph):
        graph.node.reverse()
        for attribute in (a for node in graph.node for a in node.attribute if a.HasField("g")):
            reverse(attribute.g)

    path, inputs, expected = read(name)
    model = onnx.load(path)
    reverse(model.graph)
    assert_close(engine.load(model).run(inputs), expected)


def test_local_functions_with_attributes_defaults_and_overloads(engine):
    model = parse("""
        main (float[1,2] x) => (float[1,2] y) {
            a = local.Twice<slope = 0.5>(x)
            b = local.Twice(a)
            y = local.Leak:negated(b)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice <slope: float = 3.0> (x, unused) => (y) {
            t = local.Leak<alpha: float = @slope>(x)
            y = local.Leak<alpha: float = @slope>(t)
        }
        <domain: "local", opset_import: ["": 18]>
        Leak <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }
        <domain: "local", overload: "negated", opset_import: ["": 18]>
        Leak (x) => (y) { y = Neg(x) }
    """)
    assert answer(engine, model) == [[-1, 4.5]]


def test_initializers_as_inputs_and_an_output_named_twice(engine):
    model = parse("""
        main (float[1,2] x, float[2] w = {3, 4}) => (float[1,2] y, float[1,2] y, float[1,2] x) {
            y = Mul(x, w)
        }
    """)
    assert answer(engine, model) == [[3, -8]]
    assert (engine.inputs, engine.outputs) == (["x"], ["y", "x"])


def test_sizes_of_minus_one_and_symbolic_names_that_lie(engine):
    model = parse("main (float[-1,N] x, float[N] z) => (float[N,7] y) { y = Mul(x, z) }")
    found = engine.load(model).run(X | {"z": np.float32([2])})
    assert found["y"].tolist() == [[2, -4]]


@pytest.mark.parametrize("code", [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16])
def test_tensors_in_typed_fields(engine, code):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    values = np.array(
        [1, 0] if dtype.kind == "b" else [3, 100 if dtype.kind == "u" else -100], dtype
    )
    model = parse("main (float[1,2] x) => (float[1,2] y) { f = Cast<to = 1>(w) y = Add(x, f) }")
    model.graph.initializer.append(helper.make_tensor("w", code, [2], values))
    assert answer(engine, model) == (X["x"] + values.astype(np.float32)).tolist()


@pytest.mark.parametrize("indices", [[1], [[0, 1]]])
def test_sparse_initializers(engine, indices):
    model = parse("main (float[1,2] x) => (float[1,2] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([5]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [1, 2])
    model.graph.sparse_initializer.append(sparse)
    assert answer(engine, model) == [[1, 3]]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Neg(y) y = Add(x, a)", "cycle"),
        ("y = Add(x, nothing)", "node 'y' reads 'nothing'"),
        ("y = Neg(x) y = Abs(x)", "defines 'y' twice"),
        ("y = local.Forever(x)", "calls itself"),
        ("y = Softmax<axis = 1.0>(x)", r"node 'y' \(Softmax\): attribute 'axis'"),
        ("s = Constant<value_ints = [99999, 99999]>() y = ConstantOfShape(s)", "limit"),
    ],
)
def test_broken_graphs(engine, nodes, message):
    model = parse(f"""
        main (float[1,2] x) => (float[1,2] y) {{ {nodes} }}
        <domain: "local", opset_import: ["local": 1]> Forever (x) => (y) {{ y = local.Forever(x) }}
    """)
    with pytest.raises(Refused, match=message):
        engine.load(model)


def test_functions_that_multiply_without_end(engine):
    functions = "".join(
        f"""<domain: "local", opset_import: ["local": 1]>
            F{i} (x) => (y) {{ t = local.F{i + 1}(x) y = local.F{i + 1}(t) }}"""
        for i in range(30)
    )
    model = parse(f"main (float[1,2] x) => (float[1,2] y) {{ y = local.F0(x) }} {functions}")
    with pytest.raises(Refused, match="nodes"):
        engine.load(model)


@pytest.mark.parametrize(
    ("dims", "message"), [([3], "holds 8 bytes"), ([-2], "size -2"), ([2**40, 2**40], "limit")]
)
def test_a_tensor_that_lies_about_its_size(engine, dims, message):
    model = parse("main (float[1,2] x) => (float[1,2] y) { y = Add(x, w) }")
    model.graph.initializer.append(
        TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, raw_data=bytes(8))
    )
    with pytest.raises(Refused, match=f"tensor 'w': .*{message}"):
        engine.load(model)


def test_an_opset_from_the_future(engine):
    with pytest.raises(Refused, match="opset 99"):
        engine.load(parse("main (float[1,2] x) => (float[1,2] y) { y = Neg(x) }", 99))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "not an ONNX model"),
        (read("keras_state")[0].read_bytes()[:500], "cut short"),
    ],
    ids=["empty", "pointer", "web page", "cut short"],
)
def test_files_that_are_not_models(engine, tmp_path, contents, message):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(Refused, match=message):
        engine.load(tmp_path / "model.onnx")
