// The page. Everything is written as text, never as markup.
import { loadModel, top } from "./model.js";
import { load } from "./picture.js";

const $ = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const percent = (share) => (share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : `${Math.round(100 * share)}%`);
const painted = () => new Promise((done) => setTimeout(done, 20));

function fill(table, rows) {
  $(table).tBodies[0].replaceChildren();
  for (const [heading, ...cells] of rows) {
    const row = $(table).tBodies[0].insertRow();
    row.append(element("th", { scope: "row", textContent: heading }));
    for (const cell of cells) row.insertCell().append(cell);
  }
}

function bar(share) {
  const span = element("span", { className: "bar" });
  span.style.setProperty("--share", `${100 * share}%`);
  return span;
}

// A line just inside the edge of the pixels that are likely the lesion's.
function outline(lesion, side) {
  const line = new ImageData(side, side), steps = [[2, 0], [-2, 0], [0, 2], [0, -2], [1, 1], [1, -1], [-1, 1], [-1, -1]];
  const outside = (x, y) => x >= 0 && x < side && y >= 0 && y < side && lesion[y * side + x] <= 0.5;
  lesion.forEach((share, i) => {
    const x = i % side, y = Math.floor(i / side);
    if (share > 0.5 && steps.some(([dx, dy]) => outside(x + dx, y + dy))) line.data.set([0, 229, 200, 255], 4 * i);
  });
  return line;
}

function paint(id, image) {
  $(id).hidden = !image;
  if (image) Object.assign($(id), { width: image.width, height: image.height }).getContext("2d").putImageData(image, 0, 0);
}

function show({ lead = "", headline, detail, referral = "", refer = false, label = "", image, lesion }) {
  for (const [id, text] of Object.entries({ lead, headline, detail, referral })) $(id).textContent = text;
  $("referral").classList.toggle("refer", refer);
  $("answer").dataset.label = label;
  $("numbers").hidden = !label;
  paint("view", image);
  paint("outline", lesion && outline(lesion, image.width));
  $("answer").hidden = false;
  $("headline").focus();
}

function showAnswer(result, { classes, names, threshold }, image, ms) {
  const { label, members, refer, probabilities, lesion } = result;
  const ranked = classes.map((name, index) => [names[name], probabilities[index]]).sort((a, b) => b[1] - a[1]);
  fill("probabilities", ranked.map(([name, share]) => [name, bar(share), percent(share)]));
  fill("members", [...members.map((m) => [m.name.replaceAll("_", " "), m.label, m.ms.toFixed(0)]), ["whole picture", "", ms.toFixed(0)]]);
  const score = threshold
    ? `Malignancy ${percent(result.malignancy)}, threshold ${Math.round(100 * threshold)}%.`
    : "This model has no referral threshold, and refers every picture.";
  const disagree = classes[top(probabilities)] === label ? "" : ` The members disagree: pooled, they favour ${ranked[0][0]}.`;
  show({
    lead: "Most like",
    headline: names[label],
    detail: `${members.filter((member) => member.label === label).length} of ${members.length} votes for ${label}.${disagree}`,
    referral: refer ? `Refer to a clinician. ${score}` : `Below the referral threshold, which does not rule out cancer. ${score}`,
    refer, label, image, lesion,
  });
}

// One job at a time: a graph cannot run twice at once, and an old answer must not replace a newer one.
const ready = loadModel();
let queue = Promise.resolve();
function enqueue(doing, job) {
  queue = queue.then(async () => {
    $("status").textContent = doing;
    try {
      await painted();
      await job(await ready);
      $("status").textContent = "";
    } catch (error) {
      $("status").textContent = `Failed: ${error.message ?? error}`;
    }
  });
}

enqueue("Loading the model…", ({ facts }) => {
  $("warning").textContent = facts.warning;
  $("licence").textContent = `Model licence: ${facts.licence}.`;
});

for (const input of [$("camera"), $("file")]) {
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (!file) return;
    enqueue("Classifying…", async ({ facts, classify }) => {
      $("answer").hidden = true;
      try {
        const start = performance.now(), picture = await load(file, facts), result = await classify(picture);
        if (result.reason) show({ headline: "Cannot be judged", detail: `${result.reason}.`, image: picture.image });
        else showAnswer(result, facts, picture.image, performance.now() - start);
      } catch (error) {
        show({ headline: "No answer", detail: `${error.message ?? error}.` });
      }
    });
    $("answer").hidden = true;
  };
}

$("measure").onclick = () =>
  enqueue("Measuring…", async ({ benchmark }) => {
    const rows = [];
    for await (const { name, backend, median, p90 } of benchmark()) {
      rows.push([name.replaceAll("_", " "), backend, median.toFixed(1), p90.toFixed(1)]);
      fill("timings", rows);
      $("measured").hidden = false;
      await painted();
    }
  });

for (const screen of ["classify", "speed"]) {
  $(`show-${screen}`).onclick = () => {
    for (const other of ["classify", "speed"]) {
      $(other).hidden = other !== screen;
      $(`show-${other}`).setAttribute("aria-pressed", other === screen);
    }
  };
}

navigator.serviceWorker?.register("worker.js");
navigator.serviceWorker?.ready.then(() => ($("offline").textContent = "Ready to work offline."));
