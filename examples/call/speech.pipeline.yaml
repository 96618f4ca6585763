# The bundled detector, with any audio in and the starts and ends of speech out.
input: {name: audio, sample_rate: 16000}
stages:
  - {name: windows, frame: {window: 320, hop: 320}}
  - {name: probability, model: ../vad/vad.onnx}
  - {name: speech, segments: {}}
outputs: [speech]
