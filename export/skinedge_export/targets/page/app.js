// The page: its screens, and the order in which things happen.
import { $, element, fill, showAnswer, titleOf } from "./answer.js";
import { capture } from "./camera.js";
import { ConnectionError, download, relaxed } from "./download.js";
import { keepOffline } from "./offline.js";

const OFFLINE = {
  saved: "Ready to work offline.",
  saving: "Saving for use offline…",
  unsaved: "Not saved on this device: it needs a connection to start.",
  unsupported: "It needs a connection to start, since this browser or address cannot save it.",
};
const KINDS = {
  "clinical,dermoscopic": "Use a dermatoscope if you have one. An ordinary close-up also works, but its answer is less sure.",
  dermoscopic: "Take it through a dermatoscope. This model does not judge ordinary photos.",
  clinical: "Take an ordinary close-up, without a dermatoscope.",
  "": "Use a dermatoscope if this model was trained on dermoscopic photos.",
};
const painted = () => new Promise((done) => setTimeout(done, 20));
const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

const checkOffline = keepOffline(
  (state) => {
    $("offline").textContent = OFFLINE[state];
    $("offline").dataset.state = state;
  },
  (update) => {
    $("update").hidden = !update;
    if (!update) return;
    $("new-model").textContent = update.model;
    $("apply").onclick = update.apply;
  },
);

async function loaded() {
  const blobs = await download((done, total) => {
    $("loading-text").textContent = `Downloading the model: ${megabytes(done)} of ${megabytes(total)} MB`;
    $("progress").value = done / total;
  });
  $("loading-text").textContent = "Starting the model…";
  // Not before its files are checked, so that old code cannot run a new model.
  const { loadModel } = await import("./model.js");
  return loadModel(blobs, relaxed ? "relaxed" : "compat", enqueue);
}

async function start() {
  for (;;) {
    try {
      const model = await loaded(), { facts } = model;
      $("about").textContent = `Model ${facts.model}. Licence: ${facts.licence}.`;
      $("kind").textContent = KINDS[facts.modalities.map(({ name }) => name).sort().join()];
      $("kind").hidden = false;
      $("loading").hidden = true;
      $("notice").textContent = facts.warning;
      checkOffline().then(() => navigator.storage?.persist?.());
      return model;
    } catch (error) {
      const fail = (failed) => {
        $("failure").hidden = $("retry").hidden = !failed;
        $("loading-text").hidden = $("progress").hidden = failed;
      };
      $("failure").textContent = `The model could not be loaded. ${error.message ?? error}`;
      fail(true);
      if (navigator.serviceWorker?.controller) checkOffline(); // An update may mend it.
      await new Promise((retry) => ($("retry").onclick = error instanceof ConnectionError ? retry : () => location.reload()));
      fail(false);
    }
  }
}

// One job at a time, since a graph cannot run twice at once.
const ready = start();
let queue = ready;
function enqueue(job) {
  const done = queue.then(() => ready).then(job);
  queue = done.catch(() => {});
  return done;
}
const recheck = () => ready.then(checkOffline);
addEventListener("online", recheck);

// The results for the photos of the lesion in hand. A new lesion gets a new array.
let views = [], viewfinder;

function show(screen, status = "") {
  const answered = screen === "answer", usable = answered && views.some((view) => !view.reason);
  $("status").textContent = status;
  $("welcome").hidden = screen !== "welcome";
  $("finder").hidden = screen !== "finder";
  $("fresh").hidden = screen === "finder";
  $("answer").hidden = $("next").hidden = !answered;
  $("notice").hidden = answered;
  $("next").textContent = usable ? "A different lesion" : "Try another photo";
  $("same").hidden = !usable;
  $("guide").hidden = screen !== "welcome" && (usable || !answered);
  $("live").classList.toggle("primary", !usable);
  if (screen !== "busy") scrollTo(0, 0);
  if (answered) $("referral").focus({ preventScroll: true });
}

function answer(lesion, status) {
  enqueue((model) => {
    if (lesion !== views || viewfinder) return; // An old answer must not replace a newer one.
    showAnswer(model.combine(lesion), lesion, model.facts);
    show("answer", status);
  });
}

// `sources` are files, or pictures from the live view.
function judge(sources, lesion) {
  views = lesion;
  show("busy", "Classifying…");
  for (const source of sources) enqueue(async (model) => lesion.push(await model.classify(source)));
  answer(lesion);
}

async function live(lesion) {
  const cancel = (viewfinder = new AbortController()), shutter = new AbortController();
  const back = (status) => {
    if (viewfinder !== cancel) return;
    viewfinder = null;
    show("welcome", status);
    if (views.length) answer(views, status);
  };
  cancel.signal.onabort = () => back();
  $("shutter").onclick = () => shutter.abort();
  const advise = (advice, progress) => {
    if ($("advice").textContent !== advice) $("advice").textContent = advice;
    $("steady").value = progress;
  };
  advise("Starting the camera…", 0);
  show("finder");
  $("shutter").focus({ preventScroll: true });
  try {
    const look = () => enqueue((model) => model.inspect($("video")));
    const picture = await capture($("video"), look, { cancel: cancel.signal, shutter: shutter.signal }, advise);
    if (!picture) return;
    viewfinder = null;
    judge([picture], lesion);
  } catch (error) {
    back(error.message);
  }
}

for (const id of ["camera", "file", "add-file"]) {
  $(id).onchange = () => {
    const files = [...$(id).files];
    $(id).value = "";
    if (files.length) judge(files, id === "add-file" ? views : []);
  };
}
$("live").onclick = () => live([]);
$("add-live").onclick = () => live(views);
$("cancel").onclick = () => viewfinder?.abort();
document.onvisibilitychange = () => (document.hidden ? viewfinder?.abort() : recheck());

$("measure").onclick = async () => {
  $("measure").disabled = true;
  $("status").textContent = "Measuring…";
  $("status").textContent = await enqueue(async ({ benchmark }) => {
    const rows = [];
    for await (const { name, backend, median, p90 } of benchmark()) {
      rows.push([titleOf(name), element("small", {}, `${backend}, p90\u00a0${p90.toFixed(1)}\u00a0ms`), `${median.toFixed(1)} ms`]);
      fill("timings", rows);
      $("measured").hidden = false;
      await painted();
    }
    return "";
  }).catch((error) => `Failed: ${error.message ?? error}`);
  $("measure").disabled = false;
};

for (const tab of ["classify", "speed"]) {
  $(`show-${tab}`).onclick = () => {
    viewfinder?.abort();
    for (const other of ["classify", "speed"]) {
      $(other).hidden = other !== tab;
      $(`show-${other}`).setAttribute("aria-pressed", other === tab);
    }
  };
}
