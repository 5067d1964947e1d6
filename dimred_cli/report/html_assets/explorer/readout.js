// What the model decodes at the pointer, beside the row that is there, if any.

const VIEW_NAMES = { image: "Image", curve: "Curve", list: "Columns" };

class Readout {
  constructor(explorer) {
    const { columns } = explorer.data;
    Object.assign(this, { explorer, columns, kind: columns.view });
    const kinds = [columns.shape && "image", columns.curve && "curve", "list"].filter(Boolean);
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
    const { data, table, view } = this.explorer;
    const coordinates = data.latent.map((name, axis) => {
      const [low, high] = data.map.limits[axis];
      return `${name} = ${spell(view.coordinate(place[axis], axis), (high - low) / 500)}`;
    });
    const { mean, std } = table.grid.at(...place);
    byId("place").textContent = `Decoded at ${coordinates.join(", ")}`;
    byId("hint").textContent = view.pin ? "Held here. Click the map again, or press Esc, to let go." : "Point anywhere on the map. Click to hold a place.";
    byId("decoded").replaceChildren(...this[this.kind](mean, std.map((one) => BAR * one), table.own(row)));
    byId("row").replaceChildren(...(row === null ? [] : this.rowDetails(row)));
    for (const button of this.buttons) button.setAttribute("aria-pressed", button.value === this.kind);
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
    const lines = [{ values: this.columns.average, color: "#616b77", dashes: [4, 4], thickness: 1 }, { values: mean, errors, color: BELOW }];
    if (own) lines.push({ values: own, color: ABOVE, thickness: 1 });
    return [curveFigure(this.columns, lines, `Blue: decoded, with its 95% band. Dashed: the average.${own ? ` Orange: ${this.ownName}.` : ""}`)];
  }

  list(mean, errors, own) {
    const { columns, explorer } = this;
    const lines = furthest(columns, mean, columns.average, oneClassEach(columns, mean)).map((column) => {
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
    const note = "Furthest from the average first. A bar runs from the average to the decoded value, and a line covers 95% of rows there.";
    return [rankedList(["", "", "decoded", own ? "○ this row" : ""], lines), element("p.note", note + (own && this.ownName !== "this row" ? ` ○ is ${this.ownName}.` : ""))];
  }

  spellOwn(column, cell) {
    if (Number.isNaN(cell)) return "no value";
    if (this.columns.categories[column] !== null) return cell > 0.5 ? "yes" : "no";
    return this.explorer.data.savesCells && String(cell).length < 15 ? String(cell) : spellCell(this.columns, column, cell);
  }

  rowDetails(row) {
    const { carried, odd } = this.explorer.data;
    const parts = [element("h4", this.explorer.nameOf(row))];
    if (odd?.columns[row]) {
      parts.push(element("p.odd", `Unlike the training data (p = ${odd.pValues[row].toPrecision(1)}), most of all in ${odd.columns[row]}`));
    }
    return [...parts, definitions(carried.map(({ name, cells }) => [name, cells[row]]))];
  }
}
