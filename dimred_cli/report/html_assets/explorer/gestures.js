// The pointer and the keys on the map: pointing, holding a place, moving, zooming and the lasso.

const [LEAST_DRAG, LEAST_WINDOW] = [4, 1 / 2000]; // pixels, and a share of the map

class Gestures {
  pointers = new Map(); // those that are down, with the last event of each
  drag = null;

  constructor(explorer) {
    Object.assign(this, { explorer, view: explorer.view });
    const { box } = this.view;
    box.onpointerdown = (event) => event.button === 0 && this.press(event);
    box.onpointermove = (event) => this.move(event);
    box.onpointerup = box.onpointercancel = (event) => this.release(event);
    box.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    box.onkeydown = (event) => this.key(event);
    byId("lasso").onclick = () => this.setLasso(!this.isLasso);
    byId("zoom-in").onclick = () => this.zoom(2);
    byId("zoom-out").onclick = () => this.zoom(0.5);
    byId("zoom-all").onclick = () => this.look(0, 0, 1);
  }

  setLasso(isLasso) {
    this.isLasso = isLasso;
    byId("lasso").setAttribute("aria-pressed", isLasso);
  }

  /** Show this part of the map, or the nearest that lies within it. */
  look(left, bottom, size) {
    this.view.window = { left: clamp(left, 0, 1 - size), bottom: clamp(bottom, 0, 1 - size), size };
    this.view.redraw();
  }

  get middle() {
    const { left, bottom, size } = this.view.window;
    return [left + size / 2, bottom + size / 2];
  }

  /** Magnify about a place, which stays where it is on the screen. */
  zoom(factor, [x, y] = this.middle) {
    const { left, bottom, size } = this.view.window;
    const smaller = clamp(size / factor, LEAST_WINDOW, 1);
    this.look(x - ((x - left) * smaller) / size, y - ((y - bottom) * smaller) / size, smaller);
  }

  slide(rightward, upward) {
    const { left, bottom, size } = this.view.window;
    this.look(left + rightward, bottom + upward, size);
  }

  press(event) {
    this.view.box.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event);
    const isPinch = this.pointers.size > 1;
    const outline = !isPinch && (this.isLasso || event.shiftKey) ? [this.view.placeOf(event)] : null;
    this.drag = { outline, moved: isPinch };
  }

  move(event) {
    const { view, drag, pointers } = this;
    const last = pointers.get(event.pointerId);
    if (!last) return view.pin || this.explorer.pointAt(view.placeOf(event));
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if ((drag.outline || !drag.moved) && apart(event, last) < LEAST_DRAG) return;
    drag.moved = true;
    pointers.set(event.pointerId, event);
    const other = [...pointers.values()].find((pointer) => pointer !== event);
    const [from, to] = [view.placeOf(last), view.placeOf(event)];
    if (other) {
      this.zoom(apart(event, other) / (apart(last, other) || 1), view.placeOf(other));
    } else if (drag.outline) {
      drag.outline.push(to);
      view.outline = drag.outline;
      view.drawOverlay();
    } else {
      this.slide(from[0] - to[0], from[1] - to[1]);
    }
  }

  release(event) {
    if (!this.pointers.delete(event.pointerId) || this.pointers.size || event.type === "pointercancel") return;
    const { explorer, view, drag } = this;
    if (!drag.moved) {
      // A finger cannot point without pressing, so each of its taps holds a new place.
      const letsGo = view.pin && event.pointerType !== "touch";
      explorer.pointAt(view.placeOf(event), { hold: !letsGo });
    } else if (drag.outline) {
      explorer.selection.lasso(drag.outline);
      this.setLasso(false);
    }
  }

  wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 20 : 1);
    this.zoom(Math.exp(-pixels / (event.ctrlKey ? 100 : 400)), this.view.placeOf(event)); // a trackpad's pinch sets ctrlKey
  }

  key(event) {
    const step = this.view.window.size / 10;
    const arrow = { ArrowLeft: [-step, 0], ArrowRight: [step, 0], ArrowDown: [0, -step], ArrowUp: [0, step] }[event.key];
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(arrow || factor)) return;
    event.preventDefault();
    if (arrow) this.slide(...arrow);
    else this.zoom(factor);
    if (!this.view.pin) this.explorer.pointAt(this.middle);
  }
}
