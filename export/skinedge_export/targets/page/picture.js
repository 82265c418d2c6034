// From a file to the model's pixels, framed as the Python runner frames them.

function drawn(source, [x, y, width, height], toWidth, toHeight) {
  const canvas = Object.assign(document.createElement("canvas"), { width: toWidth, height: toHeight });
  const context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
  context.imageSmoothingQuality = "high";
  context.drawImage(source, x, y, width, height, 0, 0, toWidth, toHeight);
  return canvas;
}

// By halves, because some browsers skip pixels when they shrink by more.
function squashed(source, box, size) {
  const [width, height] = [box[2], box[3]].map((side) => Math.max(size, Math.min(2048, Math.ceil(side / 2))));
  const canvas = drawn(source, box, width, height);
  return width === size && height === size ? canvas : squashed(canvas, [0, 0, width, height], size);
}

const pixels = (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);

function insideBorders({ data, width: size }, black) {
  const columns = new Uint16Array(size), rows = new Uint16Array(size);
  for (let i = 0; i < size * size; i++) {
    if (Math.max(data[4 * i], data[4 * i + 1], data[4 * i + 2]) > black) {
      columns[i % size]++;
      rows[Math.floor(i / size)]++;
    }
  }
  const lit = [columns, rows].map((counts) => [...counts.keys()].filter((line) => counts[line] > 0.02 * size));
  if (lit.some((lines) => lines.length < size / 8)) return [[0, 1], [0, 1]];
  return lit.map((lines) => [(lines[0] + (lines[0] > 0)) / size, (lines.at(-1) + (lines.at(-1) === size - 1)) / size]);
}

export async function load(file, { size, black, maxBytes }) {
  if (file.size > maxBytes) throw new Error(`the file is larger than ${maxBytes / 1e6} MB`);
  const photo = await createImageBitmap(file).catch(() => {
    throw new Error("this browser cannot read the file as a picture");
  }); // Upright, and in sRGB.
  let box = [0, 0, photo.width, photo.height];
  let image = pixels(squashed(photo, box, size));
  const [[left, right], [top, bottom]] = insideBorders(image, black);
  if (right - left < 1 || bottom - top < 1) {
    box = [left * photo.width, top * photo.height, (right - left) * photo.width, (bottom - top) * photo.height];
    image = pixels(squashed(photo, box, size));
  }
  photo.close();
  const rgb = new Uint8Array(size * size * 3);
  for (let i = 0; i < rgb.length; i++) rgb[i] = image.data[i + Math.floor(i / 3)];
  return { image, rgb, shortSide: Math.round(Math.min(box[2], box[3])) };
}
