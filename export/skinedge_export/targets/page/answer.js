// Shows a result. Everything is written as text, never as markup.

export const $ = (id) => document.getElementById(id);
export const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};
const percent = (share) => (share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : `${Math.round(100 * share)}%`);
const sentence = (text) => text.replace(/\.?$/, ".");
const TITLES = { gate: "Photo check", segmenter: "Outline", handcrafted: "Colour and texture" };
export const titleOf = (name) => Object.hasOwn(TITLES, name)
  ? TITLES[name]
  : name.replace("mobilenetv", "MobileNetV").replace("efficientnet", "EfficientNet").replaceAll("_", " ");

// Each row is a heading, what goes below it, and a figure.
export function fill(table, rows) {
  $(table).tBodies[0].replaceChildren(...rows.map(([heading, below, figure]) =>
    element("tr", {}, element("th", { scope: "row" }, heading, below), element("td", {}, figure))));
}

function bar(share) {
  const span = element("span", { className: "bar" });
  span.style.setProperty("--share", `${100 * share}%`);
  return span;
}

// A line just inside the edge of the pixels that are likely the lesion's.
function outline(lesion, side) {
  const line = new ImageData(side, side);
  const outside = (x, y) => x >= 0 && x < side && y >= 0 && y < side && lesion[y * side + x] <= 0.5;
  for (let y = 0; y < side; y++) {
    for (let x = 0; x < side; x++) {
      if (outside(x, y)) continue;
      if (outside(x - 2, y) || outside(x + 2, y) || outside(x, y - 2) || outside(x, y + 2)) {
        line.data.set([0, 229, 200, 255], 4 * (y * side + x));
      }
    }
  }
  return line;
}

function paint(canvas, image) {
  canvas.hidden = !image;
  if (image) Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function referralOf({ refer, malignancy, threshold }, { malignant }) {
  const REFER = "Refer to a clinician";
  if (!malignant.includes(true)) return [REFER, "This model cannot tell which of its types are malignant."];
  if (!threshold) return [REFER, "This model has no referral threshold, and refers every photo."];
  if (!refer) return ["Below the referral threshold", "This does not rule out cancer."];
  if (malignancy >= threshold) return [REFER, "The malignancy score reaches the referral threshold."];
  return [REFER, "It looks most like a malignant type."];
}

function showNumbers(result, { classes, names }) {
  const { label, members, malignancy, threshold } = result;
  const ranked = classes.map((name, index) => [name, result.probabilities[index]]).sort((a, b) => b[1] - a[1]);
  const agreeing = members.filter((member) => member.label === label).length, top = ranked[0][0];
  $("headline").textContent = names[label];
  $("detail").textContent = `Chosen by ${agreeing} of ${members.length} models.` +
    (top === label ? "" : ` They disagree: taken together, they favour ${names[top]}.`);
  $("gauge").hidden = !threshold;
  $("gauge").style.setProperty("--share", `${100 * malignancy}%`);
  $("gauge").style.setProperty("--threshold", `${100 * threshold}%`);
  $("score").textContent = percent(malignancy);
  $("threshold").textContent = `The mark is the threshold, ${percent(threshold)}. The score is not the chance of cancer.`;
  fill("probabilities", ranked.map(([name, share]) => [names[name], bar(share), percent(share)]));
  fill("members", members.map(({ name, label, probabilities }) =>
    [names[label], element("small", {}, `Model: ${titleOf(name)}`), percent(probabilities[classes.indexOf(label)])]));
}

// `result` is the answer for all `views` together. Each view is a result with its `picture`, if it has one.
export function showAnswer(result, views, facts) {
  const ok = !result.reason, usable = views.filter((view) => !view.reason);
  const last = views.at(-1), own = views.includes(result), { picture, lesion } = own ? result : usable.at(-1);
  const [referral, because] = ok
    ? referralOf(result, facts)
    : [picture ? "Cannot be judged" : "No answer", sentence(last.reason)];
  const texts = {
    referral,
    because,
    warning: facts.warning,
    skipped: ok && last.reason ? `The last photo was left out: ${sentence(last.reason)}` : "",
    clinical: ok && result.modality === "clinical"
      ? "This answer comes from a clinical photo, taken without a dermatoscope, so it is less sure." : "",
    combined: usable.length < 2 ? "" : own
      ? `The views disagree, so this is the answer for view ${views.indexOf(result) + 1}, the most suspicious.`
      : `This answer combines ${usable.length} views.`,
    time: `Took ${last.ms.toFixed(0)} ms.`,
  };
  for (const [id, text] of Object.entries(texts)) $(id).textContent = text;
  for (const id of ["verdict", "gauge"]) $(id).classList.toggle("refer", ok && result.refer);
  $("verdict").classList.toggle("refused", !ok);
  $("answer").dataset.label = result.label ?? "";
  $("named").hidden = $("more").hidden = !ok;
  if (ok) showNumbers(result, facts);

  $("frame").hidden = !picture;
  $("frame").style.aspectRatio = picture ? Math.min(2, Math.max(0.75, picture.aspect)) : "";
  paint($("view"), picture?.image);
  paint($("outline"), lesion && outline(lesion, picture.size));
  $("views").replaceChildren(...(views.length > 1 ? views : []).map((view, index) => {
    const alone = view.reason
      ? `Left out: ${sentence(view.reason)}`
      : `By itself: ${facts.names[view.label]}, ${view.refer ? "refer" : "below the threshold"}.`;
    const title = `View ${index + 1}${!view.reason && view.modality ? `, ${view.modality}` : ""}`;
    return element("li", {}, paint(element("canvas"), view.picture?.image), element("span", {}, title, element("small", {}, alone)));
  }));
}
