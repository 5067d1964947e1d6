// Rows as their texts, for a model of vectors, whose numbers mean nothing one by one.

const [LISTED_TEXTS, HELD_TEXTS] = [8, 30];

/** Up to `count` rows that stand for these: each is nearest to the middle of one of as many equal strips. */
function typicalRows(data, rows, count) {
  const { x, y } = data.map;
  const [width, height] = [x, y].map((axis) => extent(rows.map((row) => axis[row]))).map(([low, high]) => high - low);
  const along = width >= height || data.latent.length === 1 ? x : y;
  const sorted = rows.toSorted((a, b) => along[a] - along[b]);
  const strips = Math.min(count, rows.length);
  return Array.from({ length: strips }, (_, strip) => {
    const some = sorted.slice((strip * rows.length) / strips, ((strip + 1) * rows.length) / strips);
    const middle = [x, y].map((axis) => some.reduce((sum, row) => sum + axis[row], 0) / some.length);
    return nearestRows(data, some, middle, 1)[0];
  });
}

/** The rows' texts, or their names where they have none. Clicking one goes to its row. */
function textList(explorer, rows) {
  const cells = explorer.data.carried.find(({ name }) => name === explorer.data.textColumn)?.cells;
  const lines = rows.map((row) => {
    const { name } = explorer.locate(row);
    return element("li", Object.assign(link(() => explorer.goTo(row), cells?.[row] || name), { title: name }));
  });
  return element("ul.texts", ...lines);
}
