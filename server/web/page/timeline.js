// Draws tracks one below the other, on one axis of time.

import { element, setText } from "./elements.js";
import { BAR_PIXELS } from "./tracks.js";

const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300];
const LEAST_TICK_PIXELS = 64;
const QUIETEST_SCALE = 0.05;

export class Timeline {
  #root;
  #lanes = [];
  #axis = element("canvas", { ariaHidden: "true" });
  #start = 0;
  #seconds = 10;
  #playhead = null;
  #requested = false;

  constructor(root) {
    this.#root = root;
    new ResizeObserver(() => this.#redraw()).observe(root);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#redraw();
  }

  setTracks(tracks) {
    this.#lanes = tracks.map((track, index) => {
      const note = element("span", { className: "note" });
      const canvas = element("canvas", { ariaHidden: "true" });
      const title = element("div", { className: "title" }, element("b", {}, track.name), note);
      const row = element(
        "div",
        { className: `lane ${index === 0 ? "input" : ""} ${track.kind}` },
        title,
        canvas,
      );
      return { track, note, canvas, row };
    });
    const axis = element("div", { className: "lane axis" }, element("div"), this.#axis);
    this.#root.replaceChildren(...this.#lanes.map((lane) => lane.row), axis);
    this.setPlayhead(null);
  }

  show(start, seconds) {
    this.#start = start;
    this.#seconds = seconds;
    this.#redraw();
  }

  setPlayhead(seconds) {
    this.#playhead = seconds;
    this.#redraw();
  }

  #redraw() {
    if (this.#requested) return;
    this.#requested = true;
    requestAnimationFrame(() => {
      this.#requested = false;
      if (this.#axis.clientWidth > 0) this.#draw();
    });
  }

  #draw() {
    const theme = getComputedStyle(this.#root);
    const color = (name) => theme.getPropertyValue(`--${name}`);
    const series = ["score", "audio", "event", "error", "muted", "text"].map(color);
    const width = this.#axis.clientWidth;
    // A waveform that scrolled by parts of a bar would flicker.
    const bar = (BAR_PIXELS * this.#seconds) / width;
    const start = Math.ceil(this.#start / bar) * bar;
    const view = {
      width,
      // One scale for all audio, so that what a denoiser took out shows.
      loudest: Math.max(QUIETEST_SCALE, ...this.#lanes.map(({ track }) => track.loudest ?? 0)),
      colors: { card: color("card"), series },
      xOf: (seconds) => ((seconds - start) * width) / this.#seconds,
      timeAt: (x) => start + (x * this.#seconds) / width,
    };
    const ticks = this.#ticks(width);

    for (const { track, note, canvas } of this.#lanes) {
      setText(note, track.note);
      const [context, height] = [cleared(canvas), canvas.clientHeight];
      context.save();
      context.fillStyle = color("line");
      for (const tick of ticks) context.fillRect(Math.round(view.xOf(tick)), 0, 1, height);
      context.restore();
      context.save();
      track.draw(context, { ...view, height });
      context.restore();
      context.fillStyle = color("text");
      if (this.#playhead !== null) context.fillRect(view.xOf(this.#playhead), 0, 1.5, height);
    }
    const context = cleared(this.#axis);
    for (const tick of ticks) {
      const [label, x] = [`${Number(tick.toFixed(1))} s`, view.xOf(tick)];
      if (x + context.measureText(label).width <= width) context.fillText(label, x, 14);
    }
  }

  #ticks(width) {
    const least = (LEAST_TICK_PIXELS * this.#seconds) / width;
    const step = TICK_SECONDS.find((seconds) => seconds >= least) ?? TICK_SECONDS.at(-1);
    const first = Math.ceil(this.#start / step);
    return Array.from({ length: this.#seconds / step + 1 }, (_, index) => (first + index) * step);
  }
}

/** Its context, in CSS pixels, with the colour and the font that the style sheet gives it. */
function cleared(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.fillStyle = context.strokeStyle = style.color;
  context.font = `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`;
  context.textBaseline = "middle";
  return context;
}
