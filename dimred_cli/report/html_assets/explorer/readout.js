// What the model decodes at the pointer, beside the row that is there, if any.

const VIEW_NAMES = { texts: "Texts", image: "Image", curve: "Curve", list: "Columns" };
const LISTED = 14; // columns, until a place is held

class Readout {
  constructor(explorer) {
    const { columns } = explorer.data;
    Object.assign(this, { explorer, columns, kind: columns.view });
    const kinds = [columns.view === "texts" && "texts", columns.shape && "image", columns.curve && "curve", columns.names.length && "list"].filter(Boolean);
    this.buttons = kinds.map((kind) => Object.assign(element("button", VIEW_NAMES[kind]), { value: kind, onclick: () => this.switchTo(kind) }));
    if (kinds.length > 1) byId("views").append(...this.buttons);
  }

  switchTo(kind) {
    this.kind = kind;
    this.show(this.place, this.row);
    this.explorer.selection.show();
  }

  show(place, row) {
    Object.assign(this, { place, row });
    const { data, view } = this.explorer;
    const coordinates = data.latent.map((name, axis) => {
      const [low, high] = data.map.limits[axis];
      return `${name} = ${spell(view.coordinate(place[axis], axis), (high - low) / 500)}`;
    });
    const showsTexts = this.kind === "texts";
    const { isFar } = this.explorer.nearestTraining(place);
    const details = row === null ? [] : this.rowDetails(row);
    if (isFar) details.push(element("p", `No training row is near this place${showsTexts ? "" : ", so what is decoded here is only a guess"}.`));
    byId("subject").textContent = row !== null ? this.explorer.locate(row).name : isFar ? "No rows lie here" : "Among the rows";
    byId("row").replaceChildren(...details);
    byId("place").textContent = `${showsTexts ? "The nearest rows to" : "Decoded at"} ${coordinates.join(", ")}.`;
    byId("hint").textContent = view.pin ? "Held: click the map or press Esc to let go." : view.cursor ? "Arrows move, Enter holds." : "Point anywhere, click to hold.";
    byId("decoded").replaceChildren(...(showsTexts ? this.texts() : this.decoded()));
    byId("decoded").classList.toggle("guess", isFar && row === null);
    for (const button of this.buttons) button.setAttribute("aria-pressed", button.value === this.kind);
  }

  texts() {
    const { explorer, place, row } = this;
    const count = explorer.view.pin ? HELD_TEXTS : LISTED_TEXTS;
    const nearest = nearestRows(explorer.data, explorer.table.placedRows, place, count + 1);
    return [textList(explorer, nearest.filter((other) => other !== row).slice(0, count))];
  }

  decoded() {
    const { table } = this.explorer;
    const { mean, std } = table.grid.at(...this.place);
    return this[this.kind](mean, std.map((one) => BAR * one), table.own(this.row));
  }

  /** What to call the cells that the page holds of a row. */
  get ownName() {
    const { areSmoothed, cells } = this.explorer.data;
    return `this row${areSmoothed ? ", smoothed" : cells?.levels ? ", rounded" : ""}`;
  }

  image(mean, errors, own) {
    const { shape, shades } = this.columns;
    const span = shades[1] - shades[0];
    const figures = [
      imageFigure(mean, shape, blackToWhite(shades), "decoded"),
      imageFigure(errors, shape, eitherWay(span), `95% error bar, up to ±${spell(extent(errors)[1], span / 100)}`),
    ];
    if (own) figures.push(imageFigure(own, shape, blackToWhite(shades), this.ownName));
    return [element("div.pictures", ...figures)];
  }

  curve(mean, errors, own) {
    const lines = [{ values: this.columns.average, kind: "usual" }, { values: mean, errors, kind: "mean" }];
    if (own) lines.push({ values: own, kind: "own" });
    return [curveFigure(this.columns, lines, `Blue: decoded, with its 95% band. Dashed: the average.${own ? ` Orange: ${this.ownName}.` : ""}`)];
  }

  list(mean, errors, own) {
    const { columns, explorer } = this;
    const oddest = explorer.data.odd?.columns[this.row];
    const isOddest = (column) => (columns.categories[column] ?? columns.names[column]) === oddest;
    const ranked = furthest(columns, own ?? mean, columns.average, oneClassEach(columns, mean)).sort((a, b) => isOddest(b) - isOddest(a));
    const lines = ranked.slice(0, explorer.view.pin ? Infinity : LISTED).map((column) => {
      const isClass = columns.categories[column] !== null;
      const error = isClass ? 0 : errors[column];
      const cell = own ? own[column] : NaN;
      const step = Math.max(error / 3, (columns.high[column] - columns.low[column]) / 1000);
      const decoded = isClass ? spellShare(mean[column]) : `${spell(mean[column], step)} ± ${spell(error < step / 2 ? 0 : error, step)}`;
      return {
        name: columns.names[column],
        pick: () => explorer.colorBy(`modeled ${column}`),
        bar: track(rangeOf(columns, column), columns.average[column], mean[column], error, cell),
        texts: [decoded, own ? this.spellOwn(column, cell) : ""],
      };
    });
    const rest = lines.length < ranked.length ? `Hold the place to list all ${spellCount(ranked.length)} columns. ` : "";
    const order = ranked.some(isOddest) ? "The oddest column is first, then those" : "First are the columns";
    const note = `${rest}${order} where ${own ? "this row" : "the decoded value"} is furthest from the average. A bar runs from the average to the decoded value, and its line covers 95% of rows.`;
    return [rankedList(["", "", "decoded", own ? "○ this row" : ""], lines), element("p.note", note + (own && this.ownName !== "this row" ? ` ○ is ${this.ownName}.` : ""))];
  }

  spellOwn(column, cell) {
    if (Number.isNaN(cell)) return "no value";
    if (this.columns.categories[column] !== null) return cell > 0.5 ? "yes" : "no";
    return this.explorer.data.savesCells && String(cell).length < 15 ? String(cell) : spellCell(this.columns, column, cell);
  }

  rowDetails(row) {
    const { data: { carried, clusters, columns, odd }, view, selection } = this.explorer;
    const parts = [];
    if (odd) {
      const p = odd.novelty[row] > 6 ? "p < 0.000001" : `p = ${+(10 ** -odd.novelty[row]).toPrecision(2)}`;
      // Counts are judged by their components, which the page does not list.
      const isListed = [...columns.names, ...columns.categories].includes(odd.columns[row]);
      const where = isListed && this.kind !== "texts" ? `, most of all in ${odd.columns[row]}` : "";
      parts.push(odd.columns[row] ? element("p.odd", `Unlike the training data (${p})${where}`) : element("p", `Not odd (${p})`));
    }
    const stacked = view.stackedWith(row);
    if (stacked.length > 1) {
      const choose = view.pin ? link(() => selection.choose(stacked), "Select them") : "Hold it to select them.";
      parts.push(element("p", `One of ${spellCount(stacked.length)} rows under this dot. `, choose));
    }
    const cluster = clusters ? [[clusters.title, clusters.classes[clusters.values[row]] ?? clusters.rest]] : [];
    return [...parts, definitions([...carried.map(({ name, cells }) => [name, cells[row]]), ...cluster])];
  }
}
