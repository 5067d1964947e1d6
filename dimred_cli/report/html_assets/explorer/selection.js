// A set of chosen rows: what sets them apart from the rest, and saving them.

const [LISTED_CARRIED, LISTED_CLUSTERS] = [4, 3];
const CONTRAST_HEADINGS = ["", "mean here", "the rest"];

/** Whether a place is inside an outline: a ray from it then crosses an odd number of edges. */
function isInside(x, y, outline) {
  let inside = false;
  for (let i = 0, j = outline.length - 1; i < outline.length; j = i++) {
    const [a, b] = [outline[i], outline[j]];
    if (a[1] > y !== b[1] > y && x < a[0] + ((y - a[1]) / (b[1] - a[1])) * (b[0] - a[0])) inside = !inside;
  }
  return inside;
}

/** The mean of `measure` over the rows outside the selection and inside it, and its deviation over all. */
function meansApart(rows, chosen, measure) {
  const [sums, counts] = [[0, 0], [0, 0]];
  const known = rows.filter((row) => !Number.isNaN(measure(row)));
  for (const row of known) {
    sums[chosen[row]] += measure(row);
    counts[chosen[row]]++;
  }
  const mean = (sums[0] + sums[1]) / known.length;
  const deviation = Math.sqrt(known.reduce((sum, row) => sum + (measure(row) - mean) ** 2, 0) / known.length);
  return { outside: sums[0] / counts[0], inside: sums[1] / counts[1], deviation };
}

/** The class that is most in excess among the chosen rows. */
function mostTypicalClass({ values, classes }, rows, chosen) {
  const counts = [0, 1].map(() => new Float64Array(classes.length));
  const totals = [0, 0];
  for (const row of rows) {
    totals[chosen[row]]++;
    if (!Number.isNaN(values[row])) counts[chosen[row]][values[row]]++;
  }
  const excess = counts[1].map((count, code) => count / totals[1] - counts[0][code] / totals[0]);
  return excess.indexOf(extent(excess)[1]);
}

class RowSelection {
  rows = [];

  constructor(explorer) {
    this.explorer = explorer;
  }

  lasso(outline) {
    const { table, data: { map } } = this.explorer;
    this.choose(table.placedRows.filter((row) => isInside(map.x[row], map.y[row], outline)), outline);
  }

  choose(rows, outline = []) {
    const { view } = this.explorer;
    this.rows = rows;
    view.outline = rows.length ? outline : [];
    view.choose(rows);
    this.show();
    Object.assign(byId("selection"), { scrollTop: 0 }).scrollIntoView({ block: "nearest" });
  }

  show() {
    const { rows, explorer: { data, table, readout } } = this;
    byId("selection").hidden = !rows.length;
    if (!rows.length) return;
    const heading = element(
      "div.heading",
      element("h3", `${spellCount(rows.length)} of ${spellCount(table.placedRows.length)} rows selected`),
      Object.assign(element("button", "Save as CSV"), { id: "save", onclick: () => saveRows(this.explorer, rows) }),
      Object.assign(element("button", "Clear"), { id: "clear", onclick: () => this.choose([]) }),
    );
    const notes = [];
    if (table.firstWithCells && readout.kind !== "texts") notes.push(`The file lacks the ${data.cells ? "training " : ""}rows' own values, so those decoded at their places are compared.`);
    const lacking = rows.filter((row) => !table.hasCells(row)).length;
    if (data.isVector) notes.push("The CSV leaves out the vectors.");
    else if (!data.savesCells) notes.push("The CSV leaves out the modeled columns, which the file does not hold exactly.");
    else if (lacking) notes.push(`In the CSV, the modeled cells of ${spellCount(lacking, "training row")} are empty.`);
    const hasRest = rows.length < table.placedRows.length;
    const parts = this.clusterShares();
    if (readout.kind === "texts") parts.push(element("h4", "From across the selection"), textList(this.explorer, typicalRows(data, rows, LISTED_TEXTS)));
    else parts.push(...(hasRest ? this.comparison() : [element("p.note", "No rows are left to compare them with.")]));
    const carried = hasRest ? this.carriedLines() : [];
    if (carried.length) parts.push(rankedList(["not modeled", ...CONTRAST_HEADINGS], carried));
    byId("selection").replaceChildren(heading, element("p.note", notes.join(" ")), ...parts);
  }

  /** The clusters that most of the rows are in, whose names hold their telling words or columns. */
  clusterShares() {
    const { rows, explorer: { data: { clusters } } } = this;
    if (!clusters) return [];
    const counts = clusters.classes.map(() => 0);
    for (const row of rows) if (!Number.isNaN(clusters.values[row])) counts[clusters.values[row]]++;
    const commonest = [...counts.keys()].filter((code) => counts[code]).sort((a, b) => counts[b] - counts[a]).slice(0, LISTED_CLUSTERS);
    return [definitions(commonest.map((code) => [`${spellShare(counts[code] / rows.length)} in ${clusters.title}`, clusters.classes[code]]))];
  }

  comparison() {
    const { data: { columns }, table, readout } = this.explorer;
    const { inside, outside } = table.contrast(this.rows);
    const difference = inside.map((value, column) => value - outside[column]);
    const parts = [element("h4", "What sets them apart")];
    if (readout.kind === "image") {
      const shade = blackToWhite(columns.shades);
      parts.push(element(
        "div.pictures",
        imageFigure(inside, columns.shape, shade, "their mean"),
        imageFigure(outside, columns.shape, shade, "the rest's"),
        imageFigure(difference, columns.shape, eitherWay(extent(difference.map(Math.abs))[1]), "orange: higher here"),
      ));
    } else if (readout.kind === "curve") {
      const lines = [{ values: outside, kind: "usual" }, { values: inside, kind: "mean" }];
      parts.push(curveFigure(columns, lines, "Blue: their mean. Dashed: the rest's."));
    }
    const ranked = furthest(columns, inside, outside, oneClassEach(columns, difference)).filter((column) => difference[column]);
    const lines = ranked.slice(0, readout.kind === "list" ? 10 : 4).map((column) => ({
      name: columns.names[column],
      pick: () => this.explorer.colorBy(`modeled ${column}`),
      bar: track(rangeOf(columns, column), outside[column], inside[column]),
      texts: [inside, outside].map((means) => spellCell(columns, column, means[column])),
    }));
    return [...parts, rankedList(["modeled", ...CONTRAST_HEADINGS], lines)];
  }

  /** The columns that the model never saw and that differ by over a fifth of a deviation, the furthest first. */
  carriedLines() {
    const { data, table: { placedRows }, view: { chosen } } = this.explorer;
    const lines = data.carried.flatMap(({ name, coloring }, index) => {
      if (data.columns.categories.includes(name) || name === data.textColumn) return [];
      const { values, classes } = coloring;
      const code = classes.length ? mostTypicalClass(coloring, placedRows, chosen) : null;
      const { inside, outside, deviation } = meansApart(placedRows, chosen, (row) => (code === null ? values[row] : +(values[row] === code)));
      const range = code === null ? extent(values) : [0, 1];
      return {
        name: code === null ? name : `${name}=${classes[code]}`,
        pick: () => this.explorer.colorBy(`carried ${index}`),
        bar: track(range, outside, inside),
        texts: [inside, outside].map((mean) => (code === null ? spellOnScale(coloring, mean, Math.min(range[1] - range[0], 10 * Math.abs(inside - outside))) : spellShare(mean))),
        distance: Math.abs(inside - outside) / (code === null ? deviation : 0.5),
      };
    });
    return lines.filter((line) => line.distance > 0.2).sort((a, b) => b.distance - a.distance).slice(0, LISTED_CARRIED);
  }
}
