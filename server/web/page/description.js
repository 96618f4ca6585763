// What the page makes of a model's description. There, int64s are strings and defaults are absent.

const usedInputs = (model) => (model.inputs ?? []).filter((input) => !input.unused);
const shapeOf = (tensor) => (tensor.shape ?? []).map(Number);

/** Why a microphone or a recording cannot feed the model, or null if one can. */
export function obstacle(model) {
  const inputs = usedInputs(model);
  const listed = inputs.map((input) => `${input.name} [${shapeOf(input).join(", ")}]`).join(", ");
  if (!model.sample_rate) {
    return (
      `${model.name} takes no audio: its input is ${listed}, with no sample rate. ` +
      "If that is audio, serve it with --sample-rate or a recipe."
    );
  }
  if (inputs.length !== 1) {
    return `${model.name} takes ${listed}, but this page has only audio. Pin the rest with --set.`;
  }
  const [input] = inputs;
  if (input.frame) {
    const channels = Number(input.frame.channels ?? 1);
    return channels > 1
      ? `${model.name} takes ${channels} channels, and this page sends one.`
      : null;
  }
  const axes = shapeOf(input).filter((size) => size !== 1);
  if (axes.length === 1 && axes[0] > 0 && input.type === "DATA_TYPE_FLOAT32") return null;
  return (
    `${model.name} takes ${listed}, which is no fixed number of float32 samples. ` +
    "Serve it with --frame or a recipe."
  );
}

/** How to send it audio. A framed input takes any number of samples, at any common rate. */
export function inputOf(model) {
  const [input] = usedInputs(model);
  const scale = model.unscaled ? 32768 : 1;
  const framed = input.frame !== undefined;
  const hop = framed ? Number(input.frame.hop ?? 0) : Math.max(...shapeOf(input));
  const chunkOf = (samples) =>
    Float32Array.from(
      { length: framed ? samples.length : hop },
      (_, i) => scale * (samples[i] ?? 0),
    );
  return { framed, hop, scale, chunkOf };
}

/** Each output's kind. Rows have a period in seconds; audio has a rate, if not the stream's. */
export function outputsOf(model) {
  const { hop } = inputOf(model);
  return (model.outputs ?? []).map(({ name, content, period, overlap_add_hop }) => {
    if (content === "CONTENT_EVENTS") return { name, kind: "events" };
    if (content === "CONTENT_AUDIO") return { name, kind: "audio" };
    if (overlap_add_hop) return { name, kind: "audio", rate: model.sample_rate };
    return { name, kind: "rows", period: Number(period ?? hop) / model.sample_rate };
  });
}

export function summary(model) {
  const parts = [`Version ${model.version ?? 0}`];
  if (model.sample_rate) parts.push(`${model.sample_rate / 1000} kHz`);
  if (model.delay)
    parts.push(`${Math.round((1000 * model.delay) / model.sample_rate)} ms of delay`);
  return parts.join(" · ");
}
