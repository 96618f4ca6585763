variants:
  - {tensors: [wav_in, wav_out, cache_in_0]}
---
# FastEnhancer: speech without its noise. Its transforms are in the model, and its first cache holds
# the samples that it lags by.
input: {name: audio, sample_rate: 16000}
stages:
  - {name: enhanced, model: {path: ${model}, hop: window}}
  - {name: clean, overlap_add: {delay: cache_in_0}}
outputs: [clean]
