// The explorer's parts, and what they ask of each other.

class Explorer {
  constructor(data, view) {
    Object.assign(this, { data, view, table: new Table(data) });
    this.readout = new Readout(this);
    this.selection = new RowSelection(this);
    this.search = new RowSearch(this);
    this.gestures = new Gestures(this);
    this.offerColors();
    this.explainMarks();
    this.pointAt([0.5, 0.5], { row: this.nearestTraining([0.5, 0.5]).row });
    addEventListener("keydown", (event) => event.key === "Escape" && this.letGo());
  }

  /** A row's `kind`, its `number` in its table with the `unit` of that, and its `name`. */
  locate(row) {
    const { tables, map: { firstNew } } = this.data;
    const [table, index] = row < firstNew ? [tables[0], row] : [tables[1], row - firstNew];
    return { kind: table.kind, unit: table.unit, number: table.numbers[index], name: rowName(table, index) };
  }

  /** The training row that is nearest to a place along the latent axes, and whether it `isFar`. */
  nearestTraining(place) {
    const { data, table } = this;
    const [row] = nearestRows(data, table.trainingRows, place, 1);
    return { row, isFar: squaredDistance(data, row, place) > data.reach ** 2 };
  }

  /** Show a place or, if a row is within reach, that row at its own place. */
  pointAt(place, { hold = false, row = this.view.nearest(place) } = {}) {
    const shown = row === null ? place : [this.data.map.x[row], this.data.map.y[row]];
    this.view.pin = hold ? shown : null;
    this.view.ring(row === null ? [] : [row]);
    this.readout.show(shown, row);
  }

  /** Zoom in on a row, until a few hundred others are around it, and hold its place. */
  goTo(row) {
    const { x, y } = this.data.map;
    const size = Math.min(this.view.window.size, Math.sqrt(400 / x.length));
    this.gestures.look(x[row] - size / 2, y[row] - size / 2, size);
    this.pointAt([x[row], y[row]], { hold: true, row });
  }

  /** Undo the search with the place that it holds, else the lasso tool, else a held place, else the selection. */
  letGo() {
    const { search, gestures, view } = this;
    if (gestures.isLasso) return gestures.setLasso(false);
    if (!search.clear() && !view.pin) this.selection.choose([]);
    if (view.pin) this.pointAt(view.pin, { row: this.readout.row });
  }

  offerColors() {
    const { carried, clusters, whyNoClusters, columns, color } = this.data;
    const groups = [["found", "Found", clusters ? [clusters.title] : []], ["carried", "As written", carried.map(({ name }) => name)], ["modeled", "Modeled", columns.names]];
    const menu = byId("color");
    menu.append(new Option("(none)", "none"));
    if (!clusters && whyNoClusters) menu.append(Object.assign(new Option(`cluster: ${whyNoClusters}`), { disabled: true }));
    let first = "none";
    for (const [kind, label, names] of groups) {
      if (!names.length) continue;
      const group = Object.assign(element("optgroup"), { label });
      names.forEach((name, index) => group.append(new Option(name, `${kind} ${index}`)));
      menu.append(group);
      if (names.includes(color)) first = `${kind} ${names.indexOf(color)}`;
    }
    menu.onchange = () => this.colorBy(menu.value);
    byId("names").onchange = ({ target }) => Object.assign(this.view, { showsNames: target.checked }).draw();
    this.colorBy(first);
  }

  /** Color the map by "none", "found 0", "carried N" or "modeled N". */
  colorBy(choice) {
    const { data, table } = this;
    const [kind, index] = choice.split(" ");
    let coloring = { title: "", values: new Float64Array(table.length), classes: [""] };
    if (kind === "found") coloring = data.clusters;
    if (kind === "carried") coloring = data.carried[index].coloring;
    if (kind === "modeled") {
      const how = table.firstWithCells ? ` (${data.cells ? "training rows: " : ""}as decoded)` : data.areSmoothed ? " (smoothed)" : "";
      coloring = { title: data.columns.names[index] + how, values: table.column(+index), classes: [], rest: "no value" };
    }
    byId("color").value = choice;
    byId("names").hidden = !coloring.regions?.length;
    this.view.color(coloring, byId("key"), (rows) => this.selection.choose(rows));
  }

  explainMarks() {
    const { view, table, data: { map, odd } } = this;
    const choice = (rows, text) => Object.assign(link(() => this.selection.choose(rows), text), { title: "Select these rows" });
    const added = table.placedRows.slice(table.trainingRows.length);
    const marks = added.length ? [element("span", "outlined: ", choice(added, spellCount(added.length, "new row")))] : [];
    for (const kind of odd ? ["New", "Training"] : []) {
      const rows = [...odd.rows].filter((row) => this.locate(row).kind === kind);
      if (!rows.length && (kind === "Training" || added.length)) marks.push(element("span", `no odd ${kind.toLowerCase()} rows`));
      if (!rows.length) continue;
      // Beside new rows, the training rows' many rings would hide the few that were asked about.
      const box = Object.assign(element("input"), { type: "checkbox", checked: kind === "New" || !added.length });
      box.setAttribute("aria-label", `Ring the odd ${kind.toLowerCase()} rows`);
      box.onchange = () => {
        view.oddRows = box.checked ? [...view.oddRows, ...rows] : view.oddRows.filter((row) => this.locate(row).kind !== kind);
        view.draw();
      };
      box.onchange();
      const text = spellCount(rows.length, `odd ${kind.toLowerCase()} row`);
      marks.push(element(`span.${kind.toLowerCase()}`, element("label", box, element("i.odd", "◯ ")), choice(rows, text)));
    }
    if (odd?.rows.length) marks.push(element("span", `${100 * odd.share}% of ordinary rows look odd by chance`));
    byId("marks").append(...marks, element("span", map.shadeMeaning));
  }
}

let explorer; // within reach of the browser's console

async function start(data) {
  explorer = new Explorer(data, await MapView.open(byId("map"), data.map, data.theme));
}
