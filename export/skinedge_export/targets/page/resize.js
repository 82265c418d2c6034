// Shrinks as the runner does, because each browser's own smoothing differs, and some skip pixels.

const MOST_CANVAS_PIXELS = 16_000_000; // Safari's limit.

function drawn(source, width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d", { alpha: false, willReadFrequently: true }).drawImage(source, 0, 0, width, height);
  return canvas;
}

// The pixels of a bitmap, halved for as long as `least` [width, height] remains.
export function reduced(source, least) {
  let { width, height } = source, canvas;
  while ((width >= 2 * least[0] && height >= 2 * least[1]) || width * height > MOST_CANVAS_PIXELS) {
    [width, height] = [Math.ceil(width / 2), Math.ceil(height / 2)];
    if (width * height <= MOST_CANVAS_PIXELS) canvas = drawn(canvas ?? source, width, height);
  }
  return (canvas ?? drawn(source, width, height)).getContext("2d").getImageData(0, 0, width, height);
}

const hamming = (x) => (x ? (Math.sin(Math.PI * x) / (Math.PI * x)) * (0.54 + 0.46 * Math.cos(Math.PI * x)) : 1);

// Resamples each row from the shares `from` to `to` of its length, and transposes.
function pass({ data, width, height }, size, from, to) {
  const out = new ImageData(height, size), bytes = out.data;
  const scale = ((to - from) * width) / size, reach = Math.max(scale, 1);
  for (let x = 0, o = 0; x < size; x++) {
    const centre = from * width + (x + 0.5) * scale, first = Math.max(0, Math.round(centre - reach)), weights = [];
    for (let at = first; at < Math.min(width, Math.round(centre + reach)); at++) weights.push(hamming((at + 0.5 - centre) / reach));
    const count = weights.length, total = weights.reduce((sum, weight) => sum + weight);
    for (let y = 0; y < height; y++, o += 4) {
      let red = 0, green = 0, blue = 0;
      for (let k = 0, i = 4 * (y * width + first); k < count; k++, i += 4) {
        red += weights[k] * data[i];
        green += weights[k] * data[i + 1];
        blue += weights[k] * data[i + 2];
      }
      bytes[o] = red / total, bytes[o + 1] = green / total, bytes[o + 2] = blue / total, bytes[o + 3] = 255;
    }
  }
  return out;
}

// A square of `box`, which is in shares of the frame, through Pillow's Hamming filter.
export const squashed = (pixels, size, [left, top, right, bottom]) => pass(pass(pixels, size, left, right), size, top, bottom);
