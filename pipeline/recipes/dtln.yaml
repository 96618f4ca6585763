files: {first: model_1.onnx, second: model_2.onnx}
variants:
  - {tensors: [input_2, input_3, activation_2]}
  - {tensors: [input_4, input_5, conv1d_3]}
---
# DTLN: speech without its noise.
input: {name: audio, sample_rate: 16000}
stages:
  - {name: spectrum, stft: {window: 512, hop: 128, taper: none}}
  - {name: magnitude, magnitude: {}}
  - {name: gains, model: ${first}}
  - {name: masked, mask: spectrum}
  - {name: blocks, ifft: spectrum}
  - {name: refined, model: ${second}}
  - {name: clean, overlap_add: {}}
outputs: [clean]
