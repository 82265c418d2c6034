// Runs the bundle's graphs. The vote is one of them: nothing is decided here.
import * as ort from "./ort.js";
import { load } from "./picture.js";

ort.env.wasm.wasmPaths = { mjs: new URL("ort-wasm.js", location).href, wasm: new URL("ort.wasm", location).href };
ort.env.wasm.numThreads = 1; // More needs headers that a static host may not send.
ort.env.logLevel = "error";

const open = (name, provider) =>
  ort.InferenceSession.create(`${name}.onnx`, { executionProviders: [provider], logSeverityLevel: 3 });
export const top = (scores) => scores.indexOf(Math.max(...scores));

async function run(session, picture) {
  const start = performance.now();
  const { scores: { data }, cut_out: cutOut } = await session.run({ picture });
  if (!data.every(Number.isFinite)) throw new Error("the model gave no numbers");
  return { scores: [...data], cutOut, ms: performance.now() - start };
}

async function timed(session, picture, runs) {
  const { scores } = await run(session, picture), times = [];
  while (times.length < runs) times.push((await run(session, picture)).ms);
  times.sort((a, b) => a - b);
  return { scores, median: times[runs >> 1], p90: times[Math.ceil(0.9 * runs) - 1] };
}

// WebGPU, if it gives WebAssembly's answer sooner. The outcome is remembered, and so is a crash.
async function fastest(graph, picture) {
  const wasm = async () => ({ session: await open(graph.name, "wasm"), backend: "WebAssembly" });
  const gpu = async () => ({ session: await open(graph.name, "webgpu"), backend: "WebGPU" });
  let chosen;
  try {
    const key = `skinedge ${graph.sha256}`, known = localStorage.getItem(key);
    if (graph.kind === "cnn" && known !== "WebAssembly" && (await navigator.gpu?.requestAdapter())) {
      if (known) return await gpu();
      localStorage.setItem(key, "WebAssembly");
      chosen = await wasm();
      const other = await gpu();
      const one = await timed(chosen.session, picture, 3), two = await timed(other.session, picture, 3);
      const same = one.scores.every((score, index) => Math.abs(score - two.scores[index]) < 0.05);
      const [winner, loser] = same && two.median < 0.9 * one.median ? [other, chosen] : [chosen, other];
      chosen = winner;
      await loser.session.release();
      localStorage.setItem(key, chosen.backend);
    }
  } catch (error) {
    console.warn(`${graph.name} stays off the GPU:`, error);
  }
  return chosen ?? wasm();
}

export async function loadModel() {
  const facts = await (await fetch("model.json")).json();
  const tensor = ({ rgb }) => new ort.Tensor("uint8", rgb, [1, facts.size, facts.size, 3]);
  const drawn = tensor(await load(await (await fetch("drawn.jpg")).blob(), facts));
  const graphs = [];
  for (const graph of facts.graphs) graphs.push({ ...graph, ...(await fastest(graph, drawn)) });
  const [gate, segmenter] = ["gate", "segmenter"].map((kind) => graphs.find((graph) => graph.kind === kind));
  const vote = await open("vote", "wasm");

  async function classify(picture) {
    if (picture.shortSide < facts.minSide) {
      return { reason: `too small: its short side has ${picture.shortSide} pixels, and needs ${facts.minSide} or more` };
    }
    const verdict = (await run(gate.session, tensor(picture))).scores;
    if (top(verdict)) return { reason: facts.refusals[top(verdict) - 1] };
    const outline = segmenter && (await run(segmenter.session, tensor(picture)));
    const members = [];
    for (const { name, session, segmented } of graphs.filter((graph) => graph !== gate && graph !== segmenter)) {
      members.push({ name, ...(await run(session, segmented ? outline.cutOut : tensor(picture))) });
    }
    const outputs = await vote.run({
      members: new ort.Tensor("float32", members.flatMap((m) => m.scores), [1, members.length, facts.classes.length]),
      gate: new ort.Tensor("float32", verdict, [1, verdict.length]),
    });
    return {
      label: facts.classes[top(outputs.decision.data)],
      probabilities: [...outputs.probabilities.data],
      malignancy: outputs.malignancy.data[0],
      refer: outputs.refer.data[0] > 0.5,
      lesion: outline?.scores,
      members: members.map(({ name, scores, ms }) => ({ name, label: facts.classes[top(scores)], ms })),
    };
  }

  async function* benchmark() {
    for (const { name, session, backend } of graphs) yield { name, backend, ...(await timed(session, drawn, 10)) };
  }

  return { facts, classify, benchmark };
}
