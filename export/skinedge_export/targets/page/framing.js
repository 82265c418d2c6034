// Finds the photo inside its borders: skinedge/framing.py, function by function, which says why.
// `pixels` is {data, width, height} in RGBA. An area is [left, top, right, bottom], in pixels.

const lines = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

// `black`, `darkGrey`, `noise` and `plain` are the runner's limits.
export function framing({ data, width, height }, { black, darkGrey, noise, plain }) {
  const distance = (x, y, colour) => {
    const i = 4 * (y * width + x);
    return Math.max(Math.abs(data[i] - colour[0]), Math.abs(data[i + 1] - colour[1]), Math.abs(data[i + 2] - colour[2]));
  };

  // The share of each column and of each row that differs from `colour` by more than `limit`.
  function shares([left, top, right, bottom], colour, limit) {
    const columns = new Float64Array(right - left), rows = new Float64Array(bottom - top);
    for (let y = top; y < bottom; y++) {
      for (let x = left; x < right; x++) if (distance(x, y, colour) > limit) columns[x - left]++, rows[y - top]++;
    }
    return [columns.map((count) => count / rows.length), rows.map((count) => count / columns.length)];
  }

  function spanned(area, marks) {
    if (!marks.every((marked) => marked.includes(1))) return null;
    const [[left, right], [top, bottom]] = marks.map((marked, axis) => {
      const first = marked.indexOf(1), last = marked.lastIndexOf(1);
      return [area[axis] + first + (first > 0), area[axis] + last + (last === marked.length - 1)];
    });
    const inner = [left, top, right, bottom];
    return left < right && top < bottom && inner.some((edge, i) => edge !== area[i]) ? inner : null;
  }

  function around(area, colour, limit) {
    const marks = shares(area, colour, limit).map((all) => all.map((share) => share > 0.02));
    return marks.some((marked) => marked.filter(Boolean).length < marked.length / 8) ? null : spanned(area, marks);
  }

  function rectangle(area, colour) {
    const inner = spanned(area, shares(area, colour, noise).map((all) => {
      const most = Math.max(...all);
      return all.map((share) => share > most / 2);
    }));
    if (!inner) return null;
    let sharp = false;
    for (const axis of [0, 1]) {
      const [from, to, start, end] = [area[axis], area[axis + 2], inner[axis], inner[axis + 2]];
      const step = 2 + Math.floor((to - from) / 100);
      if (end - start <= step) return null;
      const differing = (at, limit) => shares(inner.with(axis, at).with(axis + 2, at + 1), colour, limit)[axis][0];
      for (const [trimmed, outside, inside] of [
        [start > from, Math.max(from, start - step), start + step],
        [end < to, Math.min(to - 1, end - 1 + step), end - 1 - step],
      ]) {
        if (trimmed && differing(outside, noise) > 0.2) return null;
        sharp ||= trimmed && differing(inside, 2 * noise) >= 0.7;
      }
    }
    return sharp ? inner : null;
  }

  function brightness([left, top, right, bottom]) {
    let sum = 0;
    for (let y = top; y < bottom; y++) {
      for (let i = 4 * (y * width + left); i < 4 * (y * width + right); i += 4) sum += data[i] + data[i + 1] + data[i + 2];
    }
    return sum / (3 * (right - left) * (bottom - top));
  }

  const insideBlack = (area) => around(area, [0, 0, 0], black);

  function insidePlain(area) {
    const [left, top, right, bottom] = area;
    const row = (y) => lines(left, right).map((x) => [x, y]), column = (x) => lines(top, bottom).map((y) => [x, y]);
    for (const side of [row(top), row(bottom - 1), column(left), column(right - 1)]) {
      const colour = [0, 1, 2].map((c) => Uint8Array.from(side, ([x, y]) => data[4 * (y * width + x) + c]).sort()[side.length >> 1]);
      if (side.filter(([x, y]) => distance(x, y, colour) <= plain).length < 0.75 * side.length) continue;
      const level = Math.max(...colour);
      let inner = rectangle(area, colour);
      if (!inner && black - noise < level && level <= Math.min(darkGrey, Math.min(...colour) + noise)) {
        inner = around(area, colour, noise);
        if (inner && brightness(inner) < level + 3 * noise) inner = null;
      }
      if (inner) return inner;
    }
    return null;
  }

  const whole = [0, 0, width, height];
  return {
    mayHaveBorder: () =>
      Math.min(distance(0, 0, [0, 0, 0]), distance(width - 1, height - 1, [0, 0, 0])) <= black || !!insidePlain(whole),
    // As shares of the frame.
    contentBox() {
      let area = whole;
      for (const inside of [insideBlack, insidePlain, insidePlain, insidePlain, insideBlack]) {
        const inner = inside(area);
        if (inner && inner[2] - inner[0] >= width / 8 && inner[3] - inner[1] >= height / 8) area = inner;
      }
      return area.map((edge, i) => edge / (i % 2 ? height : width));
    },
  };
}
