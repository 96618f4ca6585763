// Shows one run of a model: its timeline, its text and its events, and at the end its audio.

import { inputOf, outputsOf } from "./description.js";
import { byId, element, setText } from "./elements.js";
import { Speaker, wavOf } from "./playback.js";
import { Timeline } from "./timeline.js";
import { AudioTrack, EventTrack, RowTrack, timeOf, wordsOf } from "./tracks.js";

const LIVE_VIEW_SECONDS = 12;
const LISTED_EVENTS = 200;

const timeline = new Timeline(byId("timeline"));

export class Results {
  #model;
  #input;
  #source;
  #sent;
  #tracks;
  #speaker = null;
  #tokens = []; // Those that no utterance has covered yet.
  #urls = [];

  /** With no source, it shows the model's empty lanes. */
  constructor(model, source = { rate: model.sample_rate }) {
    this.#model = model;
    this.#input = inputOf(model);
    this.#source = source;
    this.#sent = new AudioTrack("Input", source.rate);
    this.#tracks = outputsOf(model).map(({ name, kind, rate, period }) => {
      if (kind === "audio") return new AudioTrack(name, rate ?? source.rate);
      return kind === "rows" ? new RowTrack(name, period) : new EventTrack(name);
    });
    for (const id of ["utterances", "partial", "events", "players"]) byId(id).replaceChildren();
    for (const id of ["text-card", "events-card", "listen-card", "save"]) byId(id).hidden = true;
    timeline.setTracks([this.#sent, ...this.#tracks]);
    this.#follow();
  }

  get seconds() {
    return this.#sent.seconds;
  }

  addInput(samples) {
    this.#sent.add(samples);
    this.#follow();
  }

  add({ outputs }) {
    const heard = this.#tracks.find((track) => track.kind === "audio");
    for (const track of this.#tracks) {
      const value = outputs[track.name] ?? [];
      if (track.kind === "audio") {
        const samples = Float32Array.from(
          [...value].flat(Infinity),
          (each) => each / this.#input.scale,
        );
        track.add(samples);
        if (track === heard) this.#playLive(samples, track.rate);
      } else if (track.kind === "rows") {
        track.add(this.#input.framed ? value : [value]);
      } else {
        track.add(value);
        for (const event of value) this.#addEvent(track.name, event);
      }
    }
    this.#follow();
  }

  finish() {
    this.#speaker?.close();
    if (this.seconds === 0) return;
    timeline.show(0, this.seconds);
    const audio = [this.#sent, ...this.#tracks].filter((track) => track.kind === "audio");
    byId("players").replaceChildren(...audio.map((track) => this.#player(track)));
    const kept = this.#tracks.filter((track) => track.kind !== "audio");
    const outputs = Object.fromEntries(kept.map((track) => [track.name, track.items]));
    const json = new Blob([JSON.stringify({ seconds: this.seconds, outputs })], {
      type: "application/json",
    });
    Object.assign(byId("save"), { href: this.#urlOf(json), download: `${this.#model.name}.json` });
    byId("save").hidden = kept.length === 0;
    byId("listen-card").hidden = false;
  }

  discard() {
    for (const url of this.#urls) URL.revokeObjectURL(url);
  }

  #follow() {
    if (this.#source.seconds) timeline.show(0, this.#source.seconds);
    else timeline.show(Math.max(this.seconds - LIVE_VIEW_SECONDS, 0), LIVE_VIEW_SECONDS);
  }

  #playLive(samples, rate) {
    if (!this.#source.live || !byId("monitor").checked) return;
    this.#speaker ??= new Speaker(rate);
    this.#speaker.play(samples);
  }

  #addEvent(name, event) {
    if (event.text !== undefined) return this.#addText(event);
    const times = [timeOf(event), event.end].filter((time) => time !== undefined);
    const when = `${times.map((time) => time.toFixed(2)).join(" – ")} s`;
    const list = byId("events");
    list.prepend(
      element("li", {}, element("span", { className: "when" }, when), `${name} ${wordsOf(event)}`),
    );
    list.children[LISTED_EVENTS]?.remove();
    byId("events-card").hidden = false;
  }

  #addText(event) {
    if (event.end === undefined) {
      this.#tokens.push(event);
    } else {
      this.#tokens = this.#tokens.filter((token) => token.time > event.end);
      const when = element("span", { className: "when" }, `${event.start.toFixed(2)} s`);
      byId("utterances").append(element("p", {}, when, element("span", {}, event.text)));
    }
    setText(byId("partial"), this.#tokens.map(wordsOf).join(""));
    byId("text-card").hidden = false;
    byId("transcript").scrollTop = byId("transcript").scrollHeight;
  }

  #player(track) {
    const src = this.#urlOf(wavOf(track.pieces, track.rate));
    const audio = element("audio", { controls: true, src, ariaLabel: track.name });
    const follow = () => {
      timeline.setPlayhead(audio.ended || !audio.isConnected ? null : audio.currentTime);
      if (!audio.paused) requestAnimationFrame(follow);
    };
    audio.onplay = () => {
      for (const other of byId("players").querySelectorAll("audio"))
        if (other !== audio) other.pause();
      follow();
    };
    const download = `${track.name}.wav`;
    const save = element("a", { href: src, download, ariaLabel: `Save ${download}` }, "Save");
    return element("div", { className: "player" }, element("b", {}, track.name), audio, save);
  }

  #urlOf(blob) {
    this.#urls.push(URL.createObjectURL(blob));
    return this.#urls.at(-1);
  }
}
