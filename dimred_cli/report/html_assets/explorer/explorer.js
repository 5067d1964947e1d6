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
    this.pointAt([0.5, 0.5], { row: null });
    addEventListener("keydown", (event) => event.key === "Escape" && event.target !== byId("search") && this.letGo());
  }

  nameOf(row) {
    const { firstNew } = this.data.map;
    return row < firstNew ? `Training row ${row + 1}` : `New row ${row - firstNew + 1}`;
  }

  pointAt(place, { hold = false, row = this.view.nearest(place) } = {}) {
    this.view.pin = hold ? place : null;
    this.view.ring(row === null ? [] : [row]);
    this.readout.show(place, row);
  }

  /** Zoom in on a row, until a few hundred others are around it, and hold its place. */
  goTo(row) {
    const { x, y } = this.data.map;
    const size = Math.min(this.view.window.size, Math.sqrt(400 / x.length));
    this.gestures.look(x[row] - size / 2, y[row] - size / 2, size);
    this.pointAt([x[row], y[row]], { hold: true, row });
  }

  letGo() {
    if (this.view.pin) this.pointAt(this.view.pin);
    else this.selection.choose([]);
  }

  offerColors() {
    const { carried, columns, color } = this.data;
    const groups = [["carried", "As written", carried.map(({ name }) => name)], ["modeled", "Modeled", columns.names]];
    const menu = byId("color");
    menu.append(new Option("(none)", "none"));
    let first = "none";
    for (const [kind, label, names] of groups) {
      if (!names.length) continue;
      const group = Object.assign(element("optgroup"), { label });
      names.forEach((name, index) => group.append(new Option(name, `${kind} ${index}`)));
      menu.append(group);
      if (names.includes(color)) first = `${kind} ${names.indexOf(color)}`;
    }
    menu.onchange = () => this.colorBy(menu.value);
    this.colorBy(first);
  }

  /** Color the map by "none", "carried N" or "modeled N". */
  colorBy(choice) {
    const { data, table } = this;
    const [kind, index] = choice.split(" ");
    let coloring = { title: "", values: new Float64Array(table.length), classes: [""] };
    if (kind === "carried") coloring = data.carried[index].coloring;
    if (kind === "modeled") {
      const how = table.firstWithCells ? ` (${data.cells ? "training rows: " : ""}as decoded)` : data.areSmoothed ? " (smoothed)" : "";
      coloring = { title: data.columns.names[index] + how, values: table.column(+index), classes: [], rest: "no value" };
    }
    byId("color").value = choice;
    this.view.color(coloring, byId("key"));
  }

  explainMarks() {
    const { view, table, data: { map, odd, theme } } = this;
    const marks = [];
    if (map.firstNew < table.length) marks.push(element("span", `outlined: ${spellCount(table.length - map.firstNew)} new rows`));
    if (odd?.rows.length) {
      const box = Object.assign(element("input"), { type: "checkbox", id: "odd", checked: true });
      box.onchange = () => {
        view.oddRows = box.checked ? odd.rows : [];
        view.draw();
      };
      box.onchange();
      const ring = withStyle(element("i", "◯"), { color: theme.odd });
      const choose = Object.assign(element("button.link", "Select them"), { id: "choose-odd", onclick: () => this.selection.choose([...odd.rows]) });
      marks.push(element("span", element("label", box, ring, ` ${spellCount(odd.rows.length)} ${odd.meaning}. `), choose));
    }
    if (map.shadeMeaning) marks.push(element("span", map.shadeMeaning));
    byId("marks").append(...marks);
  }
}

let explorer; // within reach of the browser's console

async function start(data) {
  explorer = new Explorer(data, await MapView.open(byId("map"), data.map, data.theme));
}
