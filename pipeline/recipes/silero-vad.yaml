# Version 4 takes a bare hop. Later ones take the 64 samples before it too.
variants:
  - {tensors: [input, state, sr], window: 576, set: "{sr: 16000}"}
  - {tensors: [input, h, c, sr], window: 512, set: "{sr: 16000}"}
  - {tensors: [input, state, stateN], window: 576, set: "{}"}
  - {tensors: [input, h, c, speech_probs], window: 576, set: "{}"}
  - {tensors: [x, h, c, prob], window: 512, set: "{}"}
---
# Silero VAD: where speech starts and ends.
input: {name: audio, sample_rate: 16000}
stages:
  - {name: windows, frame: {window: ${window}, hop: 512}}
  - {name: probability, model: {path: ${model}, set: ${set}}}
  - {name: speech, segments: {threshold: 0.5, min_length: 0.25, min_silence: 0.1, pad: 0.03}}
outputs: [probability, speech_started, speech]
