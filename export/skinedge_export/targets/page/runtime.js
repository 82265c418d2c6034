// Runs .tflite graphs on LiteRT.js.
import * as litert from "./litert.js";

const MOST_GPU_ERROR = 0.02; // In any probability.

// `build` is "relaxed" or "compat". Its WebAssembly is gzipped, which few static hosts would do.
export async function start(build, blobs) {
  const unzipped = blobs.get(`litert-${build}.bin`).stream().pipeThrough(new DecompressionStream("gzip"));
  self.Module = { wasmBinary: await new Response(unzipped).arrayBuffer(), printErr: console.debug };
  await litert.loadLiteRt(`litert-${build}.js`);
}

// A session's `run` takes RGB bytes. It gives `scores`, the graph's `extra` output if it has one, and `ms`.
export async function open(blob, accelerator = "wasm") {
  const model = await litert.loadAndCompile(new Uint8Array(await blob.arrayBuffer()), { accelerator });
  const [{ shape }] = model.getInputDetails();
  const first = Math.max(0, model.getOutputDetails().findIndex(({ name }) => name === "scores"));
  async function run(rgb) {
    const start = performance.now(), input = new litert.Tensor(rgb, shape);
    const outputs = await model.run([input]).finally(() => input.delete());
    const values = await Promise.all(outputs.map((tensor) => tensor.data().finally(() => tensor.delete())));
    if (!values[first].every(Number.isFinite)) throw new Error("the model gave no numbers");
    return { scores: values[first], extra: values[1 - first], ms: performance.now() - start };
  }
  // LiteRT.js falls back to WebAssembly by itself where the GPU lacks an operator.
  return { run, backend: model.options.accelerator === "webgpu" ? "WebGPU" : "WebAssembly", close: () => model.delete() };
}

export async function timed(session, rgb, runs) {
  await session.run(rgb);
  const times = [];
  while (times.length < runs) times.push((await session.run(rgb)).ms);
  times.sort((a, b) => a - b);
  return { median: times[runs >> 1], p90: times[Math.ceil(0.9 * runs) - 1] };
}

export async function gpuIsBetter(cpu, gpu, pictures) {
  for (const rgb of pictures) {
    const expected = (await cpu.run(rgb)).scores, { scores } = await gpu.run(rgb);
    if (!expected.every((score, index) => Math.abs(score - scores[index]) <= MOST_GPU_ERROR)) return false;
  }
  return (await timed(gpu, pictures[0], 5)).median < 0.9 * (await timed(cpu, pictures[0], 5)).median;
}

// A session on WebGPU if that is right and faster on this device, and else `cpu`.
// It is checked at each start, since drivers change. A loss is remembered under `key`, and so is a crash.
export async function fastest(cpu, blob, key, pictures) {
  const device = litert.getWebGpuDevice();
  if (!device || device.adapterInfo?.isFallbackAdapter) return cpu;
  try {
    if (localStorage.getItem(key)) return cpu;
    localStorage.setItem(key, "WebAssembly");
    const gpu = await open(blob, "webgpu");
    if (gpu.backend !== "WebGPU" || !(await gpuIsBetter(cpu, gpu, pictures))) return gpu.close(), cpu;
    localStorage.removeItem(key);
    const session = { ...gpu, run: (rgb) => gpu.run(rgb).catch(() => Object.assign(session, cpu).run(rgb)) };
    device.lost.then(() => Object.assign(session, cpu));
    return session;
  } catch (error) {
    console.warn("A graph stays off the GPU:", error);
    return cpu;
  }
}
