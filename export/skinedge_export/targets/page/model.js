// From a picture to a result: gate, members, vote.
import { load } from "./picture.js";
import { fastest, open, start, timed } from "./runtime.js";
import { combine, decide, top } from "./vote.js";

// `blobs` are the app's files by name. `enqueue` runs a job when no other is running.
export async function loadModel(blobs, build, enqueue) {
  const facts = JSON.parse(await blobs.get("model.json").text());
  await start(build, blobs);
  const drawn = (await load(blobs.get("drawn.jpg"), facts)).rgb, graphs = [];
  for (const graph of facts.graphs) graphs.push({ ...graph, session: await open(blobs.get(graph.file)) });
  const [gate, segmenter] = ["gate", "segmenter"].map((kind) => graphs.find((graph) => graph.kind === kind));
  const members = graphs.filter((graph) => facts.members.includes(graph.name));

  // The GPU is tried while the user takes the first photo, a graph at a time, so that a photo goes in between.
  (async () => {
    for (const graph of members.filter(({ kind }) => kind === "cnn")) {
      const key = `skinedge ${graph.sha256} ${navigator.userAgent}`, pictures = [drawn, drawn.toReversed()];
      graph.session = await enqueue(() => fastest(graph.session, blobs.get(graph.file), key, pictures));
    }
  })();

  // A refusal's `code` and `reason`, or else the modality's index and the segmenter's outputs.
  async function screen({ rgb, shortSide }) {
    if (shortSide < facts.minSide) {
      return { code: "too_small", reason: `too small: its short side has ${shortSide} pixels, and needs ${facts.minSide} or more` };
    }
    const { scores, extra: modality = [1] } = await gate.session.run(rgb), verdict = top(scores);
    if (verdict) return { code: facts.reasonCodes[verdict - 1], reason: facts.refusals[verdict - 1] };
    const outline = await segmenter?.session.run(rgb);
    return { index: top(modality), lesion: outline?.scores, cutOut: outline?.extra };
  }

  async function judge(picture) {
    const { code, reason, index, lesion, cutOut } = await screen(picture), outputs = [];
    if (code) return { picture, code, reason };
    for (const { session, segmented } of members) outputs.push((await session.run(segmented ? cutOut : picture.rgb)).scores);
    const result = decide(outputs, index, facts);
    // The segmenter learnt from dermoscopic pictures only.
    return { ...result, picture, lesion: result.modality === "clinical" ? undefined : lesion };
  }

  return {
    facts,
    // A file, or a picture from `inspect`. A bad one gives a result too, with a `reason`.
    async classify(source) {
      const began = performance.now();
      const result = await (source instanceof Blob ? load(source, facts).then(judge) : judge(source))
        .catch((error) => ({ reason: `${error.message ?? error}` }));
      return { ...result, ms: performance.now() - began };
    },
    combine: (results) => combine(results, facts),
    // A quick look at a video's frame, without the members.
    async inspect(video) {
      const picture = await load(video, facts);
      return { picture, seen: await screen(picture) };
    },
    async *benchmark() {
      for (const { name, session } of graphs) yield { name, backend: session.backend, ...(await timed(session, drawn, 10)) };
    },
  };
}
