// Opening a page's data, and making its elements. Users' text reaches a page only as text nodes and by fillText.

const TYPED_ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, int16: Int16Array, uint32: Uint32Array, float32: Float32Array, float64: Float64Array };

/** The data with everything that Python's `packed` compressed made whole again. */
async function unpack(data) {
  if (data === null || typeof data !== "object") return data;
  if (data.packed) return inflate(data.packed, data.base64);
  for (const key of Object.keys(data)) data[key] = await unpack(data[key]);
  return data;
}

async function inflate(kind, base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const content = new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
  return kind === "json" ? content.json() : new TYPED_ARRAYS[kind](await content.arrayBuffer());
}

async function openPage(start) {
  try {
    await start(await unpack(JSON.parse(byId("data").textContent)));
    document.body.dataset.ready = "true";
  } catch (error) {
    document.body.prepend(element("p.card", `This browser could not draw the maps: ${error.message}`));
    throw error;
  }
}

function byId(id) {
  return document.getElementById(id);
}

/** A new element such as "p" or "p.note". Strings among its `children` stay text. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

/** A button that looks like text. */
function link(onclick, ...children) {
  return Object.assign(element("button.link", ...children), { onclick });
}

/** What to call a row of a table that has Python's `numbering`. */
function rowName({ kind, unit, inFile, numbers }, row) {
  if (unit === "line") return `${kind} row on line ${numbers[row]}`;
  if (unit === "column") return `${kind} row in column ${numbers[row]}`;
  return `${kind} row ${numbers[row]}${kind === "Training" && !inFile ? " of the fit" : ""}`;
}

function withStyle(made, style) {
  Object.assign(made.style, style);
  return made;
}

/** A list of [name, value] pairs. */
function definitions(pairs) {
  return element("dl", ...pairs.map(([name, value]) => element("div", element("dt", name), element("dd", value))));
}

async function loadImage(uri) {
  const image = Object.assign(new Image(), { src: uri });
  await image.decode();
  return image;
}

function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}

/** The lowest and highest of `values`, without their gaps. */
function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}

/** A count, with any noun in the right number. */
function spellCount(count, noun) {
  return count.toLocaleString("en-US") + (noun ? ` ${noun}${count === 1 ? "" : "s"}` : "");
}

/** A number with just enough digits to show a change of `step`. */
function spell(value, step) {
  if (Number.isNaN(value)) return "–";
  if (!(step > 1e-100 && step < Infinity)) return String(+value.toPrecision(6));
  const decimals = -Math.floor(Math.log10(step));
  if (value === 0 && decimals > 6) return "0";
  if (decimals > 6 || Math.abs(value) >= 1e9) {
    return value.toExponential(clamp(Math.floor(Math.log10(Math.abs(value))) + decimals, 0, 14));
  }
  return value.toFixed(Math.max(0, decimals)).replace(/^-(?=[0.]*$)/, "");
}
