// Runs on the audio thread, and posts the microphone's samples in packets.

class Capture extends AudioWorkletProcessor {
  constructor({ processorOptions }) {
    super();
    this.packet = new Float32Array(processorOptions.packetSamples);
    this.filled = 0;
  }

  process([[samples = []]]) {
    for (const sample of samples) {
      this.packet[this.filled++] = sample;
      if (this.filled < this.packet.length) continue;
      this.port.postMessage(this.packet);
      this.filled = 0;
    }
    return true;
  }
}

registerProcessor("capture", Capture);
