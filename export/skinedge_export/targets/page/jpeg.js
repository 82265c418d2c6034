// Tells a whole JPEG from one that is cut off, as skinedge/decode/jpeg.py does, which says why.
import { reduced } from "./resize.js";

const END = Uint8Array.of(0xff, 0xd9), NOISE = Array.from({ length: 85 }, (_, i) => 254 - 3 * i);
const FILLER = Uint8Array.from([NOISE, ...Array.from({ length: 8 }, (_, i) => [0xff, 0xd0 + i, ...NOISE])].flat());
const cutOff = () => new Error("the file is damaged or cut off: copy it again, or take another photo");

// Reads the markers of the first picture in the file. `end` is where its end marker is, if it has one.
export function structure(bytes) {
  const word = (at) => 256 * bytes[at] + bytes[at + 1], found = { finished: new Set() };
  for (let at = 2; (at = bytes.indexOf(0xff, at)) >= 0; ) {
    const marker = bytes[++at];
    if (marker === 0xd9) return { ...found, end: at - 1 };
    if (!(marker >= 0xc0 && marker < 0xff) || (marker >= 0xd0 && marker <= 0xd8)) continue; // Data, or no segment.
    const next = at + 1 + word(at + 1);
    if (!(next <= bytes.length)) break;
    if (marker <= 0xc2) {
      Object.assign(found, { progressive: marker === 0xc2, pixels: word(at + 4) * word(at + 6), components: bytes[at + 8] });
    } else if (marker === 0xda && bytes[next - 1] % 16 === 0) { // A scan that gives its coefficients' last bit.
      for (let component = at + 4; component < next - 3; component += 2) {
        for (let n = bytes[next - 3]; n <= bytes[next - 2]; n++) found.finished.add(256 * bytes[component] + n);
      }
    }
    at = next;
  }
  return found;
}

// Missing data is mid-grey. The browser has turned the picture, and a colour profile may have shifted the grey.
function hasGreyCorner(bitmap) {
  const context = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  return [0, 1, 2, 3].some((corner) => {
    context.drawImage(bitmap, (corner & 1) * (bitmap.width - 1), (corner >> 1) * (bitmap.height - 1), 1, 1, 0, 0, 1, 1);
    const [red, green, blue] = context.getImageData(0, 0, 1, 1).data, level = 0.299 * red + 0.587 * green + 0.114 * blue;
    return Math.abs(level - 128) <= (Math.max(red, green, blue) - Math.min(red, green, blue) <= 4 ? 64 : 2);
  });
}

export async function decodeJpeg(bytes, { progressive, components, finished, end }) {
  if (progressive && finished.size < 64 * components) throw cutOff();
  // An interrupted download can leave a file of the full length that ends in zeros.
  let body = bytes.subarray(0, end ?? bytes.findLastIndex(Boolean) + 17);
  if (!end && body.at(-1) === 0xff) body = body.subarray(0, -1);
  const decoded = (...parts) => createImageBitmap(new Blob([...parts, END])).catch(() => Promise.reject(cutOff()));
  const bitmap = await decoded(body);
  if (!end || progressive || components === 4 || hasGreyCorner(bitmap)) {
    const filled = await decoded(body, FILLER), least = progressive ? Infinity : 512;
    const [one, other] = [bitmap, filled].map((image) => reduced(image, [least, least]).data);
    filled.close();
    for (let i = 0; i < one.length; i++) if (one[i] !== other[i]) throw (bitmap.close(), cutOff());
  }
  return bitmap;
}
