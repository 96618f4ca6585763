// The page's controls: choosing a model, and running a source through a stream.

import { inputOf, obstacle, outputsOf, summary } from "./description.js";
import { byId, element, setText } from "./elements.js";
import { Results } from "./results.js";
import { listModels, Stream } from "./runnel.js";
import { openFile, openMicrophone } from "./sources.js";

// Relative, so that the page also works under a proxy's prefix.
const SERVER = new URL(".", location.href).href;
const UPDATES = { restart: "restarted on new weights", keep: "moved to new weights" };

let token = "";
let models = new Map();
let results = null;
let stop = null; // Set while a run is under way.

const chosen = () => models.get(byId("model").value);

function showError(text) {
  setText(byId("error"), text);
}

function showStatus(state, text) {
  byId("status").dataset.state = state;
  setText(byId("status"), text);
}

function showControls() {
  const usable = chosen() && !obstacle(chosen());
  byId("model").disabled = stop !== null || models.size === 0;
  byId("speak").disabled = !usable;
  byId("choose").disabled = byId("paced").disabled = !usable || stop !== null;
  byId("speak").classList.toggle("running", stop !== null);
  setText(byId("speak"), stop ? "Stop" : "Speak");
}

function showResults(model, source) {
  results?.discard();
  results = new Results(model, source);
}

function showModel() {
  const model = chosen();
  const problem = obstacle(model);
  const stages = (model.stages ?? []).map(({ name, kind, detail }) =>
    element("li", { title: `${kind}: ${detail ?? ""}` }, name),
  );
  setText(byId("summary"), summary(model));
  byId("stages").replaceChildren(...stages);
  byId("results").hidden = problem !== null;
  byId("monitor-option").hidden =
    problem !== null || !outputsOf(model).some(({ kind }) => kind === "audio");
  if (!problem) showResults(model);
  showError(problem ?? "");
  showStatus("ready", "Speak, or drop a recording on this page");
  showControls();
}

async function loadModels() {
  try {
    const listed = await listModels(SERVER, { token });
    // The highest version of each comes first.
    models = new Map(
      listed.filter(({ name }, i) => name !== listed[i - 1]?.name).map((each) => [each.name, each]),
    );
  } catch (error) {
    if (error.code === "UNAUTHENTICATED") return askForToken();
    return showError(`The models could not be listed: ${error.message}`);
  }
  if (models.size === 0) return showError("The server has no model.");
  byId("model").replaceChildren(...[...models.keys()].map((name) => new Option(name, name)));
  byId("model").value = (
    [...models.values()].find((model) => !obstacle(model)) ?? [...models.values()][0]
  ).name;
  byId("sign-in").hidden = true;
  byId("controls").hidden = false;
  showModel();
  if (token) byId("model").focus();
}

function askForToken() {
  showError(token ? "The server does not accept that token." : "");
  byId("controls").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").select();
  byId("token").focus();
}

/** Returns what befell the stream on its way, as phrases. Throws what ended it early. */
async function streamThrough(model, source, activity) {
  const input = inputOf(model);
  const stopped = new AbortController();
  const notes = new Set();
  let interrupted = false;
  let failure = null;
  const onInterruption = (cause) => {
    interrupted = true;
    showStatus("waiting", `Reconnecting: ${cause.message}`);
  };
  const stream = new Stream(SERVER, model.name, { token, sampleRate: source.rate, onInterruption });
  const onResult = (result) => {
    if (interrupted) notes.add("resumed");
    interrupted = false;
    if (result?.update) notes.add(UPDATES[result.update]);
    if (result) results.add(result);
    showStatus("running", [activity, ...notes].join(" · "));
  };
  // To go on without a packet would put every later result at the wrong time.
  const onFailure = (error) => {
    failure ??= error;
    stopped.abort();
    stream.abort();
  };
  stop = () => {
    if (interrupted || stopped.signal.aborted)
      onFailure(new Error("Stopped before the server had answered."));
    stopped.abort();
  };

  showStatus("running", activity);
  await source.play((samples) => {
    results.addInput(samples);
    return stream.send(input.chunkOf(samples)).then(onResult).catch(onFailure);
  }, stopped.signal);
  await stream.close({ pad: input.framed }).then(onResult).catch(onFailure);
  if (failure) throw failure;
  return notes;
}

async function run(activity, open) {
  const model = chosen();
  if (stop || !model || obstacle(model)) return;
  let cancelled = false;
  stop = () => (cancelled = true);
  showError("");
  showStatus("waiting", "Starting");
  showControls();
  byId("speak").focus(); // It is now Stop, and the control that had the focus may be disabled.
  try {
    const source = await open(inputOf(model), model.sample_rate);
    showResults(model, source);
    const streamed = streamThrough(model, source, activity);
    if (cancelled) stop();
    const notes = await streamed.finally(() => results.finish());
    showStatus("done", [`Done: ${results.seconds.toFixed(1)} s of audio`, ...notes].join(" · "));
  } catch (error) {
    showStatus("failed", "Stopped");
    if (error.code === "UNAUTHENTICATED") askForToken();
    else showError(error.message);
  }
  stop = null;
  showControls();
}

function runFile(file) {
  if (file)
    run(`Sending ${file.name}`, (input, rate) =>
      openFile(file, input, rate, byId("paced").checked),
    );
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  loadModels();
};
byId("model").onchange = showModel;
byId("speak").onclick = () => (stop ? stop() : run("Listening", openMicrophone));
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  runFile(target.files[0]);
  target.value = ""; // So that the same file can be chosen again.
};
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", !byId("choose").disabled);
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  runFile(event.dataTransfer.files[0]);
};

loadModels();
