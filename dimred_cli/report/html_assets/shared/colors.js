// From a coloring (each row's class or quantity, as in Python's `Coloring`) to marks and their key.

const MARKS = "●▲■"; // past the palette's end the colors repeat, and the shape tells classes apart

function rgb(hex) {
  return [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
}

/** The `styles` in use, each a color and a shape, and every row's place among them. Style 0 is for gaps. */
function paint({ values, classes }, theme) {
  const count = theme.palette.length;
  const styles = classes.length
    ? classes.map((_, code) => ({ color: theme.palette[code % count], shape: Math.floor(code / count) }))
    : theme.scale.map((color) => ({ color, shape: 0 }));
  const [low, high] = extent(values);
  const place = classes.length ? (value) => value : (value) => Math.round(((value - low) / (high - low || 1)) * (styles.length - 1));
  const codes = new Uint8Array(values.length);
  values.forEach((value, row) => (codes[row] = Number.isNaN(value) ? 0 : 1 + place(value)));
  return { styles: [{ color: theme.neutral, shape: 0 }, ...styles], codes };
}

/** A point on a continuous scale that is `span` long. */
function spellOnScale({ dates }, value, span) {
  return dates && !Number.isNaN(value) ? new Date(value * 864e5).toISOString().slice(0, 10) : spell(value, span / 100);
}

/** The elements of the key to a map's colors. */
function colorKey(coloring, { styles, codes }, map) {
  if (!coloring.title) return [];
  const entry = ({ color, shape }, name) => element("span", withStyle(element("i", MARKS[shape]), { color }), ` ${name}`);
  const entries = coloring.classes.flatMap((name, code) => (name ? [entry(styles[code + 1], name)] : []));
  const [low, high] = extent(coloring.values);
  if (!coloring.classes.length && low <= high) {
    const stops = styles.slice(1).map((style) => style.color);
    const ramp = withStyle(element("i.ramp"), { background: `linear-gradient(to right, ${stops})` });
    const [first, last] = [low, high].map((value) => spellOnScale(coloring, value, high - low));
    entries.push(element("span", `${first} `, ramp, ` ${last}`));
  }
  if (codes.some((code, row) => !code && !Number.isNaN(map.x[row]))) entries.push(entry(styles[0], coloring.rest));
  return [element("b", coloring.title), ...entries];
}
