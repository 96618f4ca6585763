// A client of Runnel's WebSocket streams, for browsers. It needs no other file.
//
//   const stream = new Stream("http://localhost:8000", "call", { sampleRate: 48000 });
//   stream.send(samples).then((result) => show(result.outputs));
//   const last = await stream.close();
//
// It keeps the server's last checkpoint, and a journal of the messages since. When a socket ends,
// it opens the checkpoint on the next server and sends the journal again. Each message has one
// promise, so each result is given once.

const SAMPLE_TYPES = {
  float32: Float32Array,
  pcm16: Int16Array,
  mulaw: Uint8Array,
  alaw: Uint8Array,
};
// The server is draining or full, or the stream was idle.
const PASSING_ERRORS = ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"];
const CLOSED_AS_ASKED = 1000;

const DEFAULTS = {
  encoding: "float32",
  checkpointInterval: 50,
  backlog: 3000,
  answerTimeoutMs: 15_000,
  resumeTimeoutMs: 60_000,
  onInterruption: () => {},
};

export class RunnelError extends Error {
  constructor(code, message) {
    super(message);
    this.name = "RunnelError";
    this.code = code;
  }
}

/** Each model's description, by name and then from the highest version down. */
export async function listModels(server, { token } = {}) {
  const response = await fetch(urlOn(server, "v1/models"), { headers: headersFor(token) });
  if (!response.ok) throw await errorIn(response);
  return (await response.json()).models ?? [];
}

export class Stream {
  #urls;
  #options;
  #checkpoint = null;
  #journal = []; // The messages since the checkpoint, each with its promise's functions.
  #given = 0; // How many of them the caller has had results for.
  #answered = 0; // How many of them this socket has answered. Fewer, while it catches up.
  #socket = null;
  #turn = 0;
  #timer = null; // For the next attempt, or for a silent server.
  #failures = 0; // Since the last new answer.
  #deadline = 0;
  #ended = null; // Why no more can be sent.

  /** `servers` is one URL or several, such as "http://localhost:8000". */
  constructor(servers, model, options = {}) {
    // So that a stream that starts again, before its first checkpoint, draws the same numbers.
    const seed = crypto.getRandomValues(new Uint32Array(1))[0];
    this.#options = { ...DEFAULTS, seed, ...options, model };
    this.#urls = [servers].flat();
    if (!SAMPLE_TYPES[this.#options.encoding]) throw new TypeError("unknown encoding");
    if (!(this.#options.checkpointInterval >= 1))
      throw new RangeError("checkpointInterval is below 1");
  }

  /** Takes samples in the stream's encoding, or an object of inputs. A refusal changes nothing. */
  async send(chunk) {
    if (!ArrayBuffer.isView(chunk)) return this.#add(JSON.stringify({ inputs: chunk }));
    const type = SAMPLE_TYPES[this.#options.encoding];
    if (!(chunk instanceof type)) throw new TypeError(`this stream's samples are a ${type.name}`);
    return this.#add(chunk.slice());
  }

  async reset() {
    return this.#add(JSON.stringify({ reset: true }));
  }

  /** Gives the result of the padding, or null where there is none. A pipeline pads by default. */
  async close({ pad } = {}) {
    const last = this.#add(JSON.stringify({ close: true, pad }), true);
    this.#ended = new RunnelError("FAILED_PRECONDITION", "the stream is closed");
    return last;
  }

  /** Ends the stream at once. What has no result yet is rejected with `error`. */
  abort(error = new RunnelError("CANCELLED", "the stream was aborted")) {
    this.#ended = error;
    this.#disconnect();
    for (const entry of this.#journal) entry.reject(error);
    this.#journal = [];
    this.#given = 0;
  }

  get #waiting() {
    return this.#journal.length - this.#given;
  }

  #add(message, closes = false) {
    if (this.#ended) throw this.#ended;
    if (!closes && this.#waiting >= this.#options.backlog) {
      throw new RunnelError("RESOURCE_EXHAUSTED", `${this.#waiting} messages wait for the server`);
    }
    return new Promise((resolve, reject) => {
      this.#journal.push({ message, closes, resolve, reject });
      if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message);
      if (this.#waiting > 1) return;
      if (this.#socket) this.#watch();
      else this.#connect();
    });
  }

  #connect() {
    const server = this.#urls[this.#turn % this.#urls.length];
    // Other weights are the last resort, once each server has been asked for the same.
    const insists = this.#checkpoint !== null && this.#failures <= this.#urls.length;
    let socket;
    try {
      socket = openSocket(server, this.#options, this.#checkpoint !== null);
    } catch (error) {
      return this.abort(error);
    }
    let opened = false;
    let ending = null;
    this.#socket = socket;
    this.#answered = 0;
    this.#watch();

    socket.onopen = () => {
      opened = true;
      if (this.#checkpoint) {
        const next_answer = insists ? undefined : this.#checkpoint.next_sequence + this.#given;
        socket.send(JSON.stringify({ ...this.#checkpoint, next_answer }));
      }
      for (const { message } of this.#journal) socket.send(message);
    };
    socket.onmessage = joinAudio(SAMPLE_TYPES[this.#options.encoding], (message) => {
      if (message.closed) ending = errorOf(message);
      else if ("checkpoint" in message) this.#keep(message);
      else this.#answer(message);
      if (this.#socket === socket) this.#watch();
    });
    socket.onclose = async ({ code }) => {
      if (code === CLOSED_AS_ASKED && !ending && this.#journal[this.#answered]?.closes) {
        return this.#answer(null);
      }
      ending ??= opened
        ? unavailable("the connection was lost")
        : await whyRefused(server, this.#options);
      if (this.#socket !== socket) return;
      const passing = PASSING_ERRORS.includes(ending.code);
      if (passing || (insists && ending.code === "FAILED_PRECONDITION")) this.#retry(ending);
      else this.abort(ending);
    };
  }

  #keep({ checkpoint, origin, next_sequence }) {
    const covered = next_sequence - (this.#checkpoint?.next_sequence ?? 0);
    this.#checkpoint = { checkpoint, origin, next_sequence };
    this.#journal.splice(0, covered);
    this.#given -= covered;
    this.#answered -= covered;
  }

  #answer(message) {
    const error = message?.error === undefined ? null : errorOf(message);
    if (this.#answered < this.#given) {
      // To go on without a message that once ran would change the results.
      if (error) this.#retry(error);
      else this.#answered++;
      return;
    }
    const entry = this.#journal[this.#given];
    this.#failures = 0;
    if (error) {
      this.#journal.splice(this.#given, 1);
      entry.reject(error);
    } else {
      this.#answered = ++this.#given;
      entry.resolve(message);
    }
    if (entry.closes) this.abort(this.#ended);
  }

  #watch() {
    clearTimeout(this.#timer);
    if (this.#waiting === 0) return;
    const giveUp = () => this.#retry(unavailable("the server does not answer"));
    this.#timer = setTimeout(giveUp, this.#options.answerTimeoutMs);
  }

  #retry(cause) {
    this.#disconnect();
    this.#turn++;
    if (this.#waiting === 0) return; // The next message connects.
    if (this.#failures++ === 0) this.#deadline = performance.now() + this.#options.resumeTimeoutMs;
    if (performance.now() >= this.#deadline) return this.abort(cause);
    // Each round of the servers waits twice as long, and at random, so that clients spread out.
    const round = Math.floor((this.#failures - 1) / this.#urls.length);
    this.#timer = setTimeout(
      () => this.#connect(),
      Math.min(50 * 2 ** round, 2000) * (0.5 + Math.random()),
    );
    this.#options.onInterruption(cause);
  }

  #disconnect() {
    clearTimeout(this.#timer);
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
  }
}

function urlOn(server, path) {
  return new URL(path, String(server).replace(/^ws/, "http").replace(/\/?$/, "/"));
}

function streamUrl(server, model) {
  return urlOn(server, `v1/stream/${encodeURIComponent(model)}`);
}

function openSocket(server, options, resume) {
  const url = streamUrl(server, options.model);
  url.protocol = url.protocol.replace("http", "ws");
  const { encoding, channels, version, seed, label, token } = options;
  const query = { encoding, channels, version, seed, label, resumable: true };
  query.sample_rate = options.sampleRate;
  query.checkpoint_interval = options.checkpointInterval;
  if (resume) query.resume = true;
  url.search = Object.entries(query)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .join("&");
  // A browser can set no header here, and a token in the URL would end up in logs.
  const socket = new WebSocket(url, token ? ["runnel", `runnel.token.${base64url(token)}`] : []);
  socket.binaryType = "arraybuffer";
  return socket;
}

// A result gives each audio output as a number of samples, and those follow in binary messages.
function joinAudio(SampleArray, onMessage) {
  let message;
  let awaited = [];
  return ({ data }) => {
    if (typeof data === "string") {
      message = JSON.parse(data);
      const audio = Object.entries(message.outputs ?? {}).filter(
        ([, value]) => typeof value === "number",
      );
      for (const [name] of audio) message.outputs[name] = new SampleArray();
      awaited = audio.filter(([, count]) => count > 0).map(([name]) => name);
    } else {
      message.outputs[awaited.shift()] = new SampleArray(data);
    }
    if (awaited.length === 0) onMessage(message);
  };
}

// A browser hides the HTTP status of a socket that did not open, but not that of a plain request.
// It states the origin of a POST even to the page's own server.
async function whyRefused(server, { model, token }) {
  const request = { method: "POST", headers: headersFor(token), signal: AbortSignal.timeout(2000) };
  const response = await fetch(streamUrl(server, model), request).catch(() => null);
  if (!response) return unavailable(`${server} is down, or does not allow this page's origin`);
  if ([401, 403].includes(response.status)) return errorIn(response);
  return unavailable(`${server} is down or draining, or a proxy does not pass WebSockets`);
}

function headersFor(token) {
  return token ? { Authorization: `Bearer ${token}` } : {};
}

function base64url(text) {
  const base64 = btoa(String.fromCharCode(...new TextEncoder().encode(text)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

function errorOf({ code, error }) {
  return new RunnelError(code, error);
}

async function errorIn(response) {
  return response.json().then(errorOf, () => unavailable(`HTTP status ${response.status}`));
}

function unavailable(message) {
  return new RunnelError("UNAVAILABLE", message);
}
