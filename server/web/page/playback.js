// Lets one hear audio: as it comes, or afterwards as a file.

// Room for results that come unevenly.
const CUSHION_SECONDS = 0.12;
// Past this, as after a reconnection, samples are skipped to keep up with the speaker.
const LONGEST_LAG_SECONDS = 1;

export class Speaker {
  #context;
  #next = 0;

  constructor(rate) {
    this.#context = new AudioContext({ sampleRate: rate });
  }

  play(samples) {
    const { currentTime, sampleRate, destination } = this.#context;
    if (samples.length === 0 || this.#next > currentTime + LONGEST_LAG_SECONDS) return;
    if (this.#next < currentTime)
      this.#next = Math.ceil((currentTime + CUSHION_SECONDS) * sampleRate) / sampleRate;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate });
    buffer.copyToChannel(samples, 0);
    const node = new AudioBufferSourceNode(this.#context, { buffer });
    node.connect(destination);
    node.start(this.#next);
    this.#next += buffer.duration;
  }

  /** Lets what is queued play out. */
  close() {
    setTimeout(() => this.#context.close(), 1000 * (LONGEST_LAG_SECONDS + CUSHION_SECONDS));
  }
}

/** A WAV file of one channel, from pieces of float32 samples. */
export function wavOf(pieces, rate) {
  const bytes = pieces.reduce((sum, piece) => sum + piece.byteLength, 0);
  const [u16, u32] = [Uint16Array, Uint32Array].map(
    (type) =>
      (...values) =>
        type.from(values),
  );
  const [floats, channels, sampleBytes] = [3, 1, 4];
  const format = [
    u16(floats, channels),
    u32(rate, rate * sampleBytes),
    u16(sampleBytes, 8 * sampleBytes),
  ];
  const header = ["RIFF", u32(36 + bytes), "WAVEfmt ", u32(16), ...format, "data", u32(bytes)];
  return new Blob([...header, ...pieces], { type: "audio/wav" });
}
