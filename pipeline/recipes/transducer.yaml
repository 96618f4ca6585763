files:
  encoder: "encoder*.onnx"
  decoder: "decoder*.onnx"
  joiner: "joiner*.onnx"
  tokens: tokens.txt
variants:
  - {tensors: [x, encoder_out]}
  - {tensors: [y, decoder_out]}
  - {tensors: [encoder_out, decoder_out, logit]}
---
# A streaming transducer as sherpa-onnx takes it: speech to text.
input: {name: audio, sample_rate: 16000}
stages:
  - {name: features, fbank: {bins: 80, high: -400}}
  - name: text
    transducer:
      encoder: ${encoder}
      decoder: ${decoder}
      joiner: ${joiner}
      tokens: ${tokens}
      silence: 1.2
outputs: {tokens: text.tokens, utterances: text.utterances}
