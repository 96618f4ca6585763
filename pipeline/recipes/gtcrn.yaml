variants:
  - {tensors: [mix, conv_cache, tra_cache, inter_cache]}
---
# GTCRN: speech without its noise.
input: {name: audio, sample_rate: 16000}
stages:
  - {name: spectrum, stft: {window: 512, hop: 256, taper: sqrt_hann}}
  - {name: enhanced, model: ${model}}
  - {name: clean, istft: spectrum}
outputs: [clean]
