# Denoises a call, finds its speech, and transcribes that. Put beside this file:
#   gtcrn.onnx       gtcrn_simple.onnx, from stream/onnx_models in Xiaobin-Rong/gtcrn
#   silero_vad.onnx  from the silero-vad package
#   zipformer/       one of sherpa-onnx's streaming transducers, with one file for each part
input: {name: audio, sample_rate: 16000}
stages:
  - {name: spectrum, stft: {window: 512, hop: 256, taper: sqrt_hann}}
  - {name: masked, model: gtcrn.onnx}
  - {name: clean, istft: spectrum}

  - {name: windows, frame: {window: 576, hop: 512}}
  - {name: probability, model: {path: silero_vad.onnx, set: {sr: 16000}}}
  - {name: speech, segments: {}}

  - {name: features, from: clean, fbank: {bins: 80, high: -400}}
  - name: text
    gate: speech  # The recogniser costs nothing while no one speaks.
    transducer:
      encoder: zipformer/encoder*.onnx
      decoder: zipformer/decoder*.onnx
      joiner: zipformer/joiner*.onnx
      tokens: zipformer/tokens.txt
outputs: {clean: clean, speech_started: speech_started, speech: speech, utterances: text.utterances}
