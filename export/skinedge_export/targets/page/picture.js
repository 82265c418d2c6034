// From a file or a video frame to the model's pixels, as skinedge/picture.py does it.
import { framing } from "./framing.js";
import { decodeJpeg, structure } from "./jpeg.js";
import { reduced, squashed } from "./resize.js";

const WHOLE = [0, 0, 1, 1];

function unreadable(head) {
  if (/^....ftyp(hei.|hev.|mif1|msf1)/s.test(head)) {
    return "this browser cannot open HEIC photos. Use the live camera, or save the photo as JPEG. " +
      "On an iPhone, Settings > Camera > Formats > Most Compatible takes JPEG photos";
  }
  if (head.startsWith("DICM", 128)) return "this app cannot read DICOM files: save the picture as JPEG or PNG";
  return "this browser cannot read the file as a picture. It may be damaged or cut off: choose a JPEG or PNG photo";
}

// An upright bitmap in sRGB.
async function decode(file, { maxBytes, maxPixels }) {
  const limit = (pixels) => {
    if (pixels > maxPixels) throw new Error(`the photo is larger than ${maxPixels / 1e6} megapixels`);
  };
  if (!file.size) throw new Error("the file is empty");
  if (file.size > maxBytes) throw new Error(`the file is larger than ${maxBytes / 1e6} MB`);
  const bytes = new Uint8Array(await file.arrayBuffer()), head = String.fromCharCode(...bytes.subarray(0, 132));
  if (head.startsWith("\xff\xd8\xff")) {
    const found = structure(bytes);
    limit(found.pixels);
    return { bitmap: await decodeJpeg(bytes, found), jpeg: true };
  }
  if (/^\x89PNG.{20}/s.test(head)) limit(new DataView(bytes.buffer).getUint32(16) * new DataView(bytes.buffer).getUint32(20));
  const bitmap = await createImageBitmap(file).catch(() => Promise.reject(new Error(unreadable(head))));
  limit(bitmap.width * bitmap.height);
  return { bitmap };
}

// `source` is a Blob or a video element. `box` is what lies inside the borders, as shares of the frame.
export async function load(source, facts) {
  const { bitmap, jpeg } = source instanceof Blob ? await decode(source, facts) : { bitmap: await createImageBitmap(source) };
  // The runner decodes a JPEG at the least scale that will do, and reduces other pictures to twice that.
  const { size } = facts, least = jpeg ? size : 2 * size;
  let pixels = reduced(bitmap, [least, least]), image = squashed(pixels, size, WHOLE), box = WHOLE;
  if (framing(image, facts.borders).mayHaveBorder()) {
    const side = Math.min(Math.max(pixels.width, pixels.height), 3 * size);
    box = framing(squashed(pixels, side, WHOLE), facts.borders).contentBox();
  }
  const [across, down] = [box[2] - box[0], box[3] - box[1]];
  if (across < 1 || down < 1) {
    if (Math.min(across * pixels.width, down * pixels.height) < least) pixels = reduced(bitmap, [least / across, least / down]);
    image = squashed(pixels, size, box);
  }
  const [width, height] = [across * bitmap.width, down * bitmap.height], rgb = new Uint8Array(3 * size * size), { data } = image;
  bitmap.close();
  for (let i = 0, j = 0; i < rgb.length; i += 3, j += 4) rgb[i] = data[j], rgb[i + 1] = data[j + 1], rgb[i + 2] = data[j + 2];
  return { image, rgb, size, box, aspect: width / height, shortSide: Math.round(Math.min(width, height)) };
}
