"""Writes the keras_* models here. Needs tensorflow 2.15 and tf2onnx.

python -m tests.conformance.exports.export_keras [NAME...]
"""

import sys
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tf2onnx
from tensorflow import keras
from tensorflow.keras import layers

from tests.conformance.exports.cases import FOLDER, save

STEPS = 12


def signal(steps: int | None = None) -> keras.Input:
    return keras.Input((steps, 3), name="x")


def chain(x: keras.Input, *stages: Callable[..., tf.Tensor]) -> keras.Model:
    y = x
    for stage in stages:
        y = stage(y)
    return keras.Model(x, layers.Activation("linear", name="y")(y))


def with_state(layer: layers.RNN, names: str, steps: int | None = None) -> keras.Model:
    x = signal(steps)
    state = [keras.Input((4,), name=name) for name in names]
    y, *last = layer(x, initial_state=state)
    named = zip(["y", "first", "second"], [y, *last], strict=False)
    return keras.Model([x, *state], [layers.Activation("linear", name=n)(v) for n, v in named])


def attention(y: tf.Tensor) -> tf.Tensor:
    y = layers.MultiHeadAttention(2, 3)(y, y)
    return tf.reduce_sum(y * layers.Softmax(axis=1)(layers.Dense(1)(y)), axis=1)


EVERY = {"return_sequences": True}
STATE = {"return_sequences": True, "return_state": True}
CASES = {
    "stacked": lambda: chain(
        signal(),
        layers.LSTM(5, **EVERY),
        layers.GRU(4, **EVERY),
        layers.LayerNormalization(),
        layers.TimeDistributed(layers.Dense(2, "softmax")),
    ),
    "loops": lambda: chain(
        signal(),
        layers.SimpleRNN(5, **EVERY),
        layers.GRU(4, reset_after=False, recurrent_activation="hard_sigmoid", **EVERY),
        layers.RNN([layers.LSTMCell(4, activation="selu"), layers.GRUCell(3)], **EVERY),
    ),
    "state": lambda: with_state(layers.LSTM(4, **STATE), "ab"),
    "loop_state": lambda: with_state(layers.GRU(4, activation="swish", **STATE), "a"),
    "unrolled": lambda: with_state(layers.LSTM(4, unroll=True, **STATE), "ab", steps=1),
    "last": lambda: chain(signal(), layers.GRU(4), layers.Dense(2)),
    "attention": lambda: chain(
        signal(),
        layers.Bidirectional(layers.LSTM(3, **EVERY)),
        layers.Bidirectional(layers.SimpleRNN(3, **EVERY), merge_mode="sum"),
        attention,
    ),
    "masked": lambda: chain(
        keras.Input((None,), dtype="int32", name="tokens"),
        layers.Embedding(20, 3, mask_zero=True),
        layers.Bidirectional(layers.LSTM(3, **EVERY)),
        layers.GRU(4),
    ),
    "masking": lambda: chain(signal(), layers.Masking(), layers.LSTM(4, **EVERY)),
    "causal": lambda: chain(
        signal(),
        layers.Conv1D(4, 3, padding="causal", activation="relu"),
        layers.BatchNormalization(),
        layers.Conv1D(4, 2, padding="causal", dilation_rate=2),
        layers.GRU(4, **EVERY),
    ),
    "autoencoder": lambda: chain(
        signal(STEPS),
        layers.SeparableConv1D(4, 3, padding="same"),
        layers.MaxPooling1D(),
        layers.LSTM(4, activation="relu", go_backwards=True),
        layers.RepeatVector(3),
        layers.LSTM(4, **EVERY),
        layers.UpSampling1D(),
        layers.Conv1DTranspose(3, 3, strides=2, padding="same"),
    ),
    "convolutional_cell": lambda: chain(
        signal(), layers.Reshape((-1, 3, 1)), layers.ConvLSTM1D(2, 3, padding="same", **EVERY)
    ),
}


def example(name: str, declared: keras.Input, random: np.random.Generator) -> np.ndarray:
    if declared.name == "tokens":
        return np.int32([[3, 9, 4, 0, 0], [7, 1, 2, 19, 5]])
    if declared.name != "x":
        return np.zeros((1, 4), np.float32)
    x = random.standard_normal((1, declared.shape[1] or STEPS, 3), np.float32)
    if name == "masking":
        x[:, -3:] = 0
    return x


def export(name: str) -> None:
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    model = CASES[name]()
    random = np.random.default_rng(0)
    # Keras starts biases at zero, which would hide a mistake in them.
    model.set_weights([w + random.uniform(-0.3, 0.3, w.shape) for w in model.get_weights()])
    signature = [tf.TensorSpec(each.shape, each.dtype, each.name) for each in model.inputs]
    path = FOLDER / f"keras_{name}.onnx"
    tf2onnx.convert.from_keras(model, signature, opset=15, output_path=str(path))
    inputs = {each.name: example(name, each, random) for each in model.inputs}
    results = tf.nest.flatten(model(list(inputs.values())))
    outputs = zip(model.output_names, results, strict=True)
    save(f"keras_{name}", inputs, {key: value.numpy() for key, value in outputs})


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        export(case)
