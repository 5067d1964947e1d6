"use strict";
// Draws the maps on canvases. Users' text reaches the page through textContent and fillText only.
const { row_sets: rowSets, maps } = JSON.parse(document.getElementById("data").textContent);
const tip = document.getElementById("tip");
const REACH = 14; // how near the pointer must be to a dot, in pixels

function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

async function loadImage(uri) {
  const image = Object.assign(new Image(), { src: uri });
  await image.decode();
  return image;
}

function pixel(map, [x, y]) {
  return [(x / map.frame) * map.side, (1 - y / map.frame) * map.side];
}

function blank(map, canvas) {
  canvas.width = map.side * devicePixelRatio;
  canvas.height = map.side * devicePixelRatio;
  Object.assign(canvas.style, { width: `${map.side}px`, height: `${map.side}px` });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function drawDot(pen, x, y, r, shape) {
  pen.beginPath();
  if (shape === 0) pen.arc(x, y, r, 0, 2 * Math.PI);
  else if (shape === 2) pen.rect(x - 0.9 * r, y - 0.9 * r, 1.8 * r, 1.8 * r);
  else for (const [dx, dy] of [[0, -1.3], [1.2, 0.9], [-1.2, 0.9]]) pen.lineTo(x + dx * r, y + dy * r);
  pen.fill();
}

function drawCross(pen, x, y, r, color) {
  const cross = new Path2D(`M${x - r},${y - r}l${2 * r},${2 * r}m0,${-2 * r}l${-2 * r},${2 * r}`);
  for (const [strokeStyle, lineWidth] of [["#1f2933", 0.55 * r + 1], [color, 0.55 * r]]) {
    Object.assign(pen, { strokeStyle, lineWidth, lineCap: "round" }).stroke(cross);
  }
}

function draw(map) {
  map.side = map.box.clientWidth - 2;
  const pen = blank(map, map.canvas);
  blank(map, map.overlay);
  pen.imageSmoothingQuality = "high";
  if (map.ground) pen.drawImage(map.ground, 0, 0, map.side, map.side);
  pen.strokeStyle = "#616b7780";
  for (const path of map.paths) {
    pen.beginPath();
    for (const spot of path) pen.lineTo(...pixel(map, spot));
    pen.stroke();
  }
  const [dots, crosses] = map.layers;
  const radius = (layer, most) => Math.min(most, 22 / layer.spots.length ** 0.3);
  pen.globalAlpha = 0.75;
  dots.spots.forEach((spot, row) => {
    pen.fillStyle = map.colors[dots.colors[row]];
    drawDot(pen, ...pixel(map, spot), radius(dots, 4.5), dots.shapes[row]);
  });
  pen.globalAlpha = 1;
  crosses.spots.forEach((spot, row) => {
    drawCross(pen, ...pixel(map, spot), 0.7 * radius(crosses, 5), map.colors[crosses.colors[row]]);
  });
  Object.assign(pen, { fillStyle: "#616b77", font: "12px system-ui, sans-serif" });
  pen.fillText(`↑ ${map.axes[1]}`, 8, 17);
  pen.textAlign = "right";
  pen.fillText(`${map.axes[0]} →`, map.side - 8, map.side - 8);
}

function nearest(map, x, y) {
  let best = null;
  for (const layer of map.layers) {
    layer.spots.forEach((spot, row) => {
      const [px, py] = pixel(map, spot);
      const distance = Math.hypot(px - x, py - y);
      if (distance <= (best?.distance ?? REACH)) best = { rows: layer.rows, row, distance };
    });
  }
  return best;
}

function ring(found) {
  for (const map of maps) {
    const pen = map.overlay.getContext("2d");
    pen.clearRect(0, 0, map.side + 1, map.side + 1);
    const layer = map.layers.find((layer) => layer.rows === found?.rows);
    if (!layer) continue;
    pen.beginPath();
    pen.arc(...pixel(map, layer.spots[found.row]), 8, 0, 2 * Math.PI);
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: 5 }).stroke();
    Object.assign(pen, { strokeStyle: "#1f2933", lineWidth: 2 }).stroke();
  }
}

function thumbnail({ image, tile: [height, width], across }, row) {
  const canvas = Object.assign(element("canvas"), { width, height });
  canvas.getContext("2d").drawImage(image, -(row % across) * width, -Math.floor(row / across) * height);
  return canvas;
}

function show(found, event) {
  ring(found);
  tip.hidden = !found;
  if (!found) return;
  const { kind, numbers, carried, sheet } = rowSets[found.rows];
  tip.replaceChildren(element("b", `${kind} ${numbers[found.row]}`));
  if (sheet) tip.append(thumbnail(sheet, found.row));
  if (sheet?.decoded) tip.append(element("small", "as the model reconstructs it"));
  const list = tip.appendChild(element("dl"));
  for (const [name, cells] of carried) list.append(element("dt", name), element("dd", cells[found.row]));
  const beside = (at, size, room) => `${Math.max(0, at + 18 + size > room ? at - 18 - size : at + 18)}px`;
  tip.style.left = "0";
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
  tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
}

async function start() {
  for (const { sheet } of rowSets) if (sheet) sheet.image = await loadImage(sheet.uri);
  const boxes = document.querySelectorAll(".map");
  for (const [index, map] of maps.entries()) {
    if (map.shade) map.ground = await loadImage(map.shade);
    Object.assign(map, { box: boxes[index], canvas: element("canvas"), overlay: element("canvas") });
  }
  for (const map of maps) {
    map.box.append(map.canvas, map.overlay);
    draw(map);
    new ResizeObserver(() => draw(map)).observe(map.box);
    for (const type of ["pointermove", "pointerdown"]) {
      map.overlay.addEventListener(type, (event) => show(nearest(map, event.offsetX, event.offsetY), event));
    }
    // A finger leaves as soon as it lifts, and its tip should stay.
    map.overlay.addEventListener("pointerleave", (event) => event.pointerType === "touch" || show(null));
  }
  addEventListener("scroll", () => show(null));
  document.body.dataset.ready = "true";
}

start();
