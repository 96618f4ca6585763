// Where audio comes from. A source has a `rate`, and `play(send, signal)`, which calls `send` with
// each packet until it has no more or the signal aborts. `send` resolves with the answer.

// The page keeps a whole run, to draw it and play it back.
export const LONGEST_SECONDS = 600;
const LARGEST_FILE_BYTES = 256 * 2 ** 20;
const LIVE_PACKET_SECONDS = 0.02;
const FAST_PACKET_SECONDS = 0.25;
const FAST_PACKETS_AHEAD = 16;

const MICROPHONE_ERRORS = {
  NotAllowedError: "The browser was not allowed to use the microphone.",
  NotFoundError: "The browser finds no microphone.",
  NotReadableError: "The microphone is in use, or does not work.",
};

function packetSamples(input, rate, seconds) {
  return input.framed ? Math.round(rate * seconds) : input.hop;
}

export async function openMicrophone(input, modelRate) {
  if (!isSecureContext) {
    throw new Error(
      "A browser gives the microphone only to pages on HTTPS or on localhost. " +
        "Open this page that way, or use a file.",
    );
  }
  // The model should hear the room, not the browser's own denoiser.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const media = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(MICROPHONE_ERRORS[error.name] ?? `The microphone failed: ${error.message}`);
  });
  let context;
  const release = () => {
    for (const track of media.getTracks()) track.stop();
    context?.close();
  };
  try {
    // Not every browser resamples a microphone, so that is left to the server where it can.
    context = new AudioContext(input.framed ? {} : { sampleRate: modelRate });
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const rate = context.sampleRate;
    const capture = new AudioWorkletNode(context, "capture", {
      numberOfOutputs: 0,
      channelCount: 1,
      channelCountMode: "explicit",
      processorOptions: { packetSamples: packetSamples(input, rate, LIVE_PACKET_SECONDS) },
    });
    const microphone = context.createMediaStreamSource(media);
    const play = (send, signal) =>
      new Promise((resolve) => {
        let samples = 0;
        capture.port.onmessage = ({ data }) => {
          send(data);
          samples += data.length;
          if (samples >= LONGEST_SECONDS * rate) resolve();
        };
        media.getTracks()[0].onended = signal.onabort = resolve;
        if (signal.aborted) resolve();
        microphone.connect(capture);
      }).finally(() => {
        capture.port.onmessage = null;
        release();
      });
    return { rate, live: true, play };
  } catch (error) {
    release();
    throw error;
  }
}

export async function openFile(file, input, rate, live) {
  const tooLong = new Error(
    `${file.name} is too long for this page, which takes ` +
      `${LONGEST_SECONDS / 60} minutes. Post it to /v1/run, or use runnel run.`,
  );
  if (file.size > LARGEST_FILE_BYTES) throw tooLong;
  const decoder = new OfflineAudioContext(1, 1, rate);
  const sound = await decoder.decodeAudioData(await file.arrayBuffer()).catch(() => {
    throw new Error(`${file.name} is not a recording that this browser can read.`);
  });
  if (sound.duration > LONGEST_SECONDS) throw tooLong;
  const samples = mixed(sound);
  const size = packetSamples(input, rate, live ? LIVE_PACKET_SECONDS : FAST_PACKET_SECONDS);

  async function play(send, signal) {
    const began = performance.now();
    const ahead = [];
    for (let start = 0; start < samples.length && !signal.aborted; start += size) {
      const answered = send(samples.subarray(start, start + size));
      if (live) {
        const wait = began + (1000 * (start + size)) / rate - performance.now();
        if (wait > 0) await new Promise((resolve) => setTimeout(resolve, wait));
      } else if (ahead.push(answered) > FAST_PACKETS_AHEAD) {
        await ahead.shift();
      }
    }
  }
  return { rate, live, seconds: sound.duration, play };
}

function mixed(sound) {
  const mean = new Float32Array(sound.length);
  for (let channel = 0; channel < sound.numberOfChannels; channel++) {
    sound
      .getChannelData(channel)
      .forEach((sample, i) => (mean[i] += sample / sound.numberOfChannels));
  }
  return mean;
}
