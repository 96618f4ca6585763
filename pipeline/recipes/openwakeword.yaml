files: {mel: "melspectrogram*.onnx", embedding: "embedding*.onnx"}
each: "*.onnx"
variants:
  - {tensors: [input_1, conv2d_19]}
---
# openWakeWord: a score for each word every 80 ms, and an event when one is heard.
# Zeros in front of a stream would sound like the start of a word, so its first sound stands there.
input: {name: audio, sample_rate: 16000}
stages:
  - {name: pcm, scale: 32768}
  - {name: windows, frame: {window: 1760, hop: 1280, fill: mirror}}
  - {name: mels, model: {path: ${mel}, state: none}}
  - {name: scaled, scale: {by: 0.1, add: 2}}
  - {name: frames, split: {}}
  - {name: embedding, model: {path: ${embedding}, state: none, hop: 8, fill: nearest}}
  - {name: ${name}, from: embedding, model: {path: ${file}, state: none, hop: 1, fill: nearest}}
  - name: words
    threshold: {level: 0.5, hold_off: 1, warm_up: 0.4, background: 0}
    from:
      - ${name}
outputs:
  - ${name}
  - words
