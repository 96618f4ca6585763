// A track holds what one output has given, and draws it.
//
// `draw` takes a canvas's context and a view: `width` and `height` in CSS pixels, the theme's
// `colors`, the `loudest` sample that fits, and `xOf(seconds)` with its inverse `timeAt(x)`.

const PEAK_SECONDS = 0.004;
const MOST_LINES = 6;
const MOST_BANDS = 48;
const LEAST_TEXT_PIXELS = 48;
export const BAR_PIXELS = 2;

/** For each column of pixels, the range of items under it, where those come every `period`. */
function* columns(view, period, count, step = 1) {
  for (let x = 0; x < view.width; x += step) {
    const first = Math.floor(view.timeAt(x) / period);
    if (first >= count) return;
    yield [
      x,
      first,
      Math.min(Math.max(Math.floor(view.timeAt(x + step) / period), first + 1), count),
    ];
  }
}

export class AudioTrack {
  kind = "audio";
  pieces = [];
  loudest = 0;
  #samples = 0;
  #peaks = [];
  #block;

  constructor(name, rate) {
    this.name = name;
    this.rate = rate;
    this.#block = Math.ceil(rate * PEAK_SECONDS);
  }

  get seconds() {
    return this.#samples / this.rate;
  }

  get note() {
    return `${this.rate / 1000} kHz`;
  }

  add(samples) {
    this.pieces.push(samples);
    for (const sample of samples) {
      const index = Math.floor(this.#samples++ / this.#block);
      this.#peaks[index] = Math.max(this.#peaks[index] ?? 0, Math.abs(sample));
      this.loudest = Math.max(this.loudest, this.#peaks[index]);
    }
  }

  draw(context, view) {
    const middle = view.height / 2;
    for (const [x, first, end] of columns(
      view,
      this.#block / this.rate,
      this.#peaks.length,
      BAR_PIXELS,
    )) {
      const peak = Math.max(...this.#peaks.slice(first, end));
      const reach = Math.max((peak / view.loudest) * (middle - 6), 0.5);
      context.fillRect(x, middle - reach, 1.5, 2 * reach);
    }
  }
}

/** A few values in each row are lines. More are a map of their sizes. */
export class RowTrack {
  kind = "rows";
  items = [];
  #low = 0;
  #high = 1;
  #period;

  constructor(name, period) {
    this.name = name;
    this.#period = period;
  }

  get note() {
    const last = this.items.at(-1);
    if (!last) return "";
    return last.length === 1 ? last[0].toFixed(2) : `${last.length} values`;
  }

  add(rows) {
    for (const nested of rows) {
      const row = [nested].flat(Infinity).map(Number);
      this.items.push(row);
      for (const value of row.filter(Number.isFinite)) {
        this.#low = Math.min(this.#low, value);
        this.#high = Math.max(this.#high, value);
      }
    }
  }

  draw(context, view) {
    const size = this.items[0]?.length ?? 0;
    if (size > MOST_LINES) return this.#drawMap(context, view, size);
    for (let index = 0; index < size; index++) this.#drawLine(context, view, index, size === 1);
  }

  #share(value) {
    return (value - this.#low) / (this.#high - this.#low);
  }

  #drawLine(context, view, index, filled) {
    const yOf = (value) => view.height - 6 - this.#share(value) * (view.height - 12);
    const line = new Path2D();
    let right = 0;
    let drawn = -1;
    for (const [x, first, end] of columns(view, this.#period, this.items.length)) {
      if (first === drawn) continue;
      line.lineTo(x, yOf(Math.max(...this.items.slice(first, end).map((row) => row[index]))));
      [right, drawn] = [x, first];
    }
    if (!filled) context.strokeStyle = view.colors.series[index];
    context.lineWidth = 1.5;
    context.lineJoin = "round";
    context.stroke(line);
    if (!filled) return;
    line.lineTo(right, yOf(0));
    line.lineTo(0, yOf(0));
    context.globalAlpha = 0.14;
    context.fill(line);
  }

  #drawMap(context, view, size) {
    const bands = Math.min(size, MOST_BANDS);
    const height = view.height / bands;
    for (const [x, first] of columns(view, this.#period, this.items.length, BAR_PIXELS)) {
      for (let band = 0; band < bands; band++) {
        context.globalAlpha = this.#share(this.items[first][Math.floor((band * size) / bands)]);
        context.fillRect(x, view.height - (band + 1) * height, BAR_PIXELS, height);
      }
    }
  }
}

export const timeOf = (event) => event.start ?? event.time;

/** What an event says, beside its time. A token marks the start of a word with U+2581. */
export function wordsOf(event) {
  if (event.text !== undefined) return event.text.replaceAll("\u2581", " ");
  return event.name === undefined ? "" : `${event.name} ${event.score?.toFixed(2) ?? ""}`;
}

/** An event with an end is a bar, and any other is a mark. */
export class EventTrack {
  kind = "events";
  items = [];

  constructor(name) {
    this.name = name;
  }

  get note() {
    return `${this.items.length} ${this.items.length === 1 ? "event" : "events"}`;
  }

  add(events) {
    this.items.push(...events);
  }

  draw(context, view) {
    const [color, middle] = [context.fillStyle, view.height / 2];
    for (const event of this.items) {
      const left = view.xOf(timeOf(event));
      const width = Math.max(view.xOf(event.end ?? timeOf(event)) - left, 2);
      if (left + width < 0) continue;
      context.fillStyle = color;
      context.beginPath();
      context.roundRect(left, middle - 10, width, 20, 5);
      context.fill();
      if (width >= LEAST_TEXT_PIXELS) {
        context.save();
        context.clip();
        context.fillStyle = view.colors.card;
        context.fillText(wordsOf(event), Math.max(left, 0) + 7, middle);
        context.restore();
      } else if (event.name !== undefined) {
        context.fillText(event.name, left + 7, middle);
      }
    }
  }
}
