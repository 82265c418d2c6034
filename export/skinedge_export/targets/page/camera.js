// The live view: says what to change, and takes the sharpest frame of a good, steady view.

const DARK = 80; // A frame is dim if nine pixels in ten have no channel above this.
const GLARE = 0.05; // The share of pixels that may be pure white.
const SMALL = 0.02; // The least share of the frame that the lesion must cover.
const MOTION = 0.2; // The mean change between frames, as a share of the frame's own contrast.
const STEADY_MS = 1500, STEADY_FRAMES = 4, PERIOD_MS = 120, GRID = 32;

const ADVICE = {
  too_dark: "Add more light",
  too_bright: "Too bright: use less light, or tilt away from the glare",
  moving: "Hold the camera steadier",
  blurred: "Out of focus: hold still, or move back a little",
  bare_skin: "Move closer, and centre the lesion",
  far: "Move closer",
  not_a_lesion: "Point the camera at one lesion, and move closer",
  good: "Good. Hold still…",
};
const FAILURES = {
  NotAllowedError: "The camera is not allowed. Allow it in the browser's settings for this site, or choose a photo.",
  NotFoundError: "No camera was found. Choose a photo instead.",
  NotReadableError: "The camera is busy. Close other apps that use it, or choose a photo.",
};

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

// Light, sharpness (the mean squared Laplacian), and a coarse grey copy less its mean, for motion.
export function measure({ rgb, size }) {
  const coarse = new Float32Array(GRID * GRID), counts = new Float32Array(GRID * GRID);
  let lit = 0, white = 0, sharpness = 0;
  for (let y = 1; y < size - 1; y++) {
    for (let x = 1; x < size - 1; x++) {
      const i = 3 * (y * size + x) + 1, cell = Math.floor((y * GRID) / size) * GRID + Math.floor((x * GRID) / size);
      lit += Math.max(rgb[i - 1], rgb[i], rgb[i + 1]) > DARK;
      white += Math.min(rgb[i - 1], rgb[i], rgb[i + 1]) >= 250;
      sharpness += (4 * rgb[i] - rgb[i - 3] - rgb[i + 3] - rgb[i - 3 * size] - rgb[i + 3 * size]) ** 2;
      coarse[cell] += rgb[i];
      counts[cell]++;
    }
  }
  const grey = coarse.map((sum, cell) => sum / (counts[cell] || 1)), level = mean(grey), area = (size - 2) ** 2;
  return { lit: lit / area, white: white / area, sharpness: sharpness / area, grey: grey.map((value) => value - level) };
}

// A key of ADVICE, or another of the gate's reason codes. `seen` is from the model's `inspect`.
export function diagnose(now, before, seen) {
  if (now.lit < 0.1) return "too_dark";
  if (now.white > GLARE) return "too_bright";
  const change = before && mean(now.grey.map((value, cell) => Math.abs(value - before.grey[cell])));
  if (change > 1 + MOTION * mean(now.grey.map(Math.abs))) return "moving"; // One level is the sensor's noise.
  if (seen.code) return seen.code;
  return seen.lesion && mean(seen.lesion.map((share) => share > 0.5)) < SMALL ? "far" : "good";
}

// Resolves with a picture, or with null once `cancel` aborts. `shutter` aborts to take one at once.
// `look` gives the current frame's {picture, seen}. The camera is off when this ends.
export async function capture(video, look, { cancel, shutter }, onAdvice) {
  if (!navigator.mediaDevices) throw new Error("The live camera needs an HTTPS address. Take or choose a photo instead.");
  const wanted = { facingMode: "environment", width: { ideal: 1280 }, height: { ideal: 960 } };
  const stream = await navigator.mediaDevices.getUserMedia({ video: wanted }).catch((error) => {
    throw new Error(FAILURES[error.name] ?? `The camera did not start: ${error.message}.`);
  });
  const stop = () => stream.getTracks().forEach((track) => track.stop());
  cancel.addEventListener("abort", stop);
  try {
    if (cancel.aborted) return null;
    video.srcObject = stream;
    await video.play();
    let before, steady = [];
    const sharpest = () => steady.toSorted((a, b) => b.sharpness - a.sharpness)[0]?.picture;
    while (!(shutter.aborted && steady.length)) { // The tap itself shakes the next frame.
      const time = performance.now(), { picture, seen } = await look();
      if (cancel.aborted) return null;
      if (!stream.active) throw new Error("The camera was disconnected.");
      const now = measure(picture), state = diagnose(now, before, seen);
      before = now;
      steady = state === "good" ? [...steady, { picture, time, sharpness: now.sharpness }] : [];
      const progress = steady.length && Math.min((time - steady[0].time) / STEADY_MS, steady.length / STEADY_FRAMES);
      if (progress >= 1 || shutter.aborted) return sharpest() ?? picture;
      onAdvice(ADVICE[state] ?? seen.reason.replace(/^./, (letter) => letter.toUpperCase()), progress);
      await new Promise((done) => setTimeout(done, Math.max(20, time + PERIOD_MS - performance.now())));
    }
    return cancel.aborted ? null : sharpest();
  } finally {
    stop();
    if (video.srcObject === stream) video.srcObject = null;
  }
}
