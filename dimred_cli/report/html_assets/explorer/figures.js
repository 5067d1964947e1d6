// A row of numbers as an image, a curve or a ranked list.

const LISTED = 14; // columns in a ranked list
const [ABOVE, BELOW] = ["#d55e00", "#0072b2"];

/** Values as a picture with a caption. `shade` turns a pixel's channels into red, green and blue. */
function imageFigure(values, [height, width, channels = 1], shade, caption) {
  const canvas = Object.assign(element("canvas"), { width, height });
  const image = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    const cells = values.subarray(pixel * channels, (pixel + 1) * channels);
    image.data.set(cells.some(Number.isNaN) ? [86, 150, 200] : shade(cells), 4 * pixel); // gaps are blue
    image.data[4 * pixel + 3] = 255;
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return element("figure", canvas, element("figcaption", caption));
}

function blackToWhite([black, white]) {
  return (cells) => [0, 1, 2].map((channel) => (255 * (cells[channel % cells.length] - black)) / (white - black || 1));
}

/** White for zero, through to one color for `most` and another for its opposite. */
function eitherWay(most) {
  const [above, below] = [ABOVE, BELOW].map(rgb);
  return (cells) => {
    const share = clamp(cells.reduce((sum, cell) => sum + cell) / cells.length / (most || 1), -1, 1);
    return (share > 0 ? above : below).map((level) => 255 + (level - 255) * Math.abs(share));
  };
}

/** `lines` over the columns, each with values, a color and perhaps dashes or the `errors` of a band. */
function curveFigure({ curve, low, high }, lines, caption) {
  const [width, height, left, below] = [560, 280, 56, 22];
  const canvas = Object.assign(element("canvas.curve"), { width: 2 * width, height: 2 * height });
  const pen = canvas.getContext("2d");
  const [bottom, top] = extent([...low, ...high, ...lines.flatMap((line) => [...line.values])]);
  const [first, last] = [curve[0], curve.at(-1)];
  const x = (place) => left + ((place - first) / (last - first)) * (width - left - 20);
  const y = (value) => height - below - ((value - bottom) / (top - bottom || 1)) * (height - below - 8);
  pen.scale(2, 2);
  Object.assign(pen, { font: "13px system-ui, sans-serif", fillStyle: "#616b77", strokeStyle: "#e4e7eb", textBaseline: "middle" });
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    const [place, value] = [curve[Math.round(share * (curve.length - 1))], bottom + share * (top - bottom)];
    Object.assign(pen, { textAlign: "center" }).fillText(place, x(place), height - 8);
    Object.assign(pen, { textAlign: "right" }).fillText(spell(value, (top - bottom) / 20), left - 6, y(value), left - 6);
    pen.stroke(new Path2D(`M${left},${y(value)}H${width - 20}`));
  }
  for (const { values, errors, color, dashes = [], thickness = 2 } of lines) {
    if (errors) {
      const edge = (sign) => curve.map((place, column) => [x(place), y(values[column] + sign * errors[column])]);
      Object.assign(pen, { fillStyle: `${color}33` }).fill(new Path2D(`M${[...edge(1), ...edge(-1).reverse()].join("L")}`));
    }
    pen.beginPath();
    curve.forEach((place, column) => pen[Number.isNaN(values[column - 1]) ? "moveTo" : "lineTo"](x(place), y(values[column])));
    pen.setLineDash(dashes);
    Object.assign(pen, { strokeStyle: color, lineWidth: thickness }).stroke();
  }
  return element("div", canvas, element("p.note", caption));
}

/** Those `among` the columns whose `values` lie furthest from `usual`, in units that make columns comparable. */
function furthest({ units }, values, usual, among) {
  const distance = (column) => Math.abs(values[column] - usual[column]) / units[column];
  return among.filter((column) => distance(column) > 1e-9).sort((a, b) => distance(b) - distance(a)).slice(0, LISTED);
}

/** Every numeric column, and of each category the class with the highest of `values`. */
function oneClassEach({ categories }, values) {
  const best = new Map();
  categories.forEach((category, column) => {
    const key = category ?? column;
    if (!best.has(key) || values[column] > values[best.get(key)]) best.set(key, column);
  });
  return [...best.values()];
}

/** A cell of a modeled column. That of a class of a category is a share. */
function spellCell({ categories, low, high }, column, value) {
  return categories[column] === null ? spell(value, (high[column] - low[column]) / 100) : spellShare(value);
}

function spellShare(share) {
  return Number.isNaN(share) ? "–" : `${Math.round(100 * clamp(share, 0, 1))}%`;
}

/** A bar from `usual` to `value` on a track from `low` to `high`, with any error bar and a dot for `own`. */
function track([low, high], usual, value, error = 0, own = NaN) {
  const at = (number) => 100 * clamp((number - low) / (high - low || 1), 0, 1);
  const between = (kind, a, b) => withStyle(element(kind), { left: `${at(Math.min(a, b))}%`, width: `${Math.abs(at(b) - at(a))}%` });
  const mark = (kind, number) => (Number.isNaN(number) ? [] : [withStyle(element(kind), { left: `${at(number)}%` })]);
  const bar = between(value < usual ? "i.bar.below" : "i.bar", usual, value);
  return element("span.track", bar, ...mark("i.middle", usual), between("i.whisker", value - error, value + error), ...mark("i.own", own));
}

function rangeOf({ categories, low, high }, column) {
  return categories[column] === null ? [low[column], high[column]] : [0, 1];
}

/** A table of `lines`, each a name, a track and two texts. Clicking a name calls the line's `pick`. */
function rankedList(headings, lines) {
  const body = lines.map(({ name, pick, bar, texts }) => {
    const button = Object.assign(element("button.link", name), { title: `Color the map by ${name}`, onclick: pick });
    return element("div", button, bar, ...texts.map((text) => element("span", text)));
  });
  return element("div.ranked", element("div.head", ...headings.map((text) => element("span", text))), ...body);
}
