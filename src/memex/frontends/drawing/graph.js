"use strict";
const byId = (id) => document.getElementById(id);
const { nodes, edges, truncated } = JSON.parse(byId("data").textContent);
const canvas = byId("canvas");
const scene = byId("scene");
const SPACING = 130;

// Text goes in as textContent, so a name is never markup.
function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function connect() {
  const known = new Map(nodes.map((node) => [node.id, Object.assign(node, { edges: [] })]));
  for (const edge of edges) {
    edge.from = known.get(edge.source_id);
    edge.to = known.get(edge.target_id);
    edge.parallel = edge.from.edges.filter((other) => other.from === edge.to || other.to === edge.to).length;
    edge.from.edges.push(edge);
    edge.to.edges.push(edge);
  }
  for (const node of nodes) node.radius = 7 + 2.5 * Math.sqrt(node.edges.length);
}

// Nodes repel, edges pull, and steps shrink. It starts from a spiral, so a graph always looks the same.
function layOut() {
  nodes.forEach((node, n) => {
    node.x = SPACING * Math.sqrt(n) * Math.cos(n * 2.4);
    node.y = SPACING * Math.sqrt(n) * Math.sin(n * 2.4);
  });
  for (let heat = SPACING; heat > 0.5; heat *= 0.98) {
    for (const node of nodes) {
      let [fx, fy] = [-0.35 * node.x, -0.5 * node.y];
      const push = (other, force) => {
        const [dx, dy] = [node.x - other.x, node.y - other.y];
        const distance = Math.max(Math.sqrt(dx * dx + dy * dy), 1);
        fx += (dx / distance) * force(distance);
        fy += (dy / distance) * force(distance);
      };
      for (const other of nodes) if (other !== node) push(other, (d) => (0.7 * SPACING ** 2) / d);
      for (const edge of node.edges) push(edge.from === node ? edge.to : edge.from, (d) => -(d * d) / SPACING);
      const step = Math.min(1, heat / Math.max(Math.hypot(fx, fy), 1));
      node.x += fx * step;
      node.y += fy * step;
    }
  }
}

function place(node) {
  node.shape.setAttribute("transform", `translate(${node.x} ${node.y})`);
  for (const { from, to, parallel, line, label } of node.edges) {
    const [dx, dy] = [to.x - from.x, to.y - from.y];
    const length = Math.max(Math.hypot(dx, dy), 1);
    const bend = (from.id < to.id ? 1 : -1) * (parallel % 2 ? 1 : -1) * Math.ceil(parallel / 2) * 50;
    const [cx, cy] = [from.x + dx / 2 - (dy / length) * bend, from.y + dy / 2 + (dx / length) * bend];
    const short = (to.radius + 2) / Math.max(Math.hypot(to.x - cx, to.y - cy), 1);
    line.setAttribute("d", `M${from.x} ${from.y}Q${cx} ${cy} ${to.x + (cx - to.x) * short} ${to.y + (cy - to.y) * short}`);
    label.setAttribute("x", (from.x + dx / 2 + cx) / 2);
    label.setAttribute("y", (from.y + dy / 2 + cy) / 2);
  }
}

function highlight(isLit) {
  for (const node of nodes) node.shape.classList.toggle("dim", !isLit(node));
  for (const edge of edges) edge.shape.classList.toggle("dim", !isLit(edge.from) || !isLit(edge.to));
}

function choose(chosen) {
  for (const node of nodes) node.shape.classList.toggle("chosen", node === chosen);
  highlight((node) => !chosen || node === chosen || chosen.edges.some((edge) => edge.from === node || edge.to === node));
  if (!chosen) return;
  const details = byId("details");
  details.replaceChildren();
  add(details, "h2", {}, chosen.name);
  add(details, "p", {}, `${chosen.type} · ${chosen.summary}`);
  const list = add(details, "ul");
  for (const edge of chosen.edges) {
    const until = edge.invalid_at ? `, until ${edge.invalid_at.slice(0, 10)}` : "";
    const item = add(list, "li", {}, `${edge.from.name} ${edge.type.replaceAll("_", " ")} ${edge.to.name}`);
    add(item, "small", {}, `weight ${edge.weight.toFixed(2)}, since ${edge.valid_at.slice(0, 10)}${until}`);
  }
}

function draw() {
  for (const edge of edges) {
    edge.shape = add(scene, "g", { class: "edge" });
    edge.line = add(edge.shape, "path", { "stroke-width": 0.4 + 2.4 * edge.weight ** 2, "marker-end": "url(#arrow)" });
    edge.label = add(edge.shape, "text", {}, edge.type.replaceAll("_", " "));
  }
  for (const node of nodes) {
    node.shape = add(scene, "g", { class: `node ${node.type}`, tabindex: 0, role: "button" });
    add(node.shape, "circle", { r: node.radius });
    add(node.shape, "text", { y: node.radius + 15 }, node.name.length > 32 ? `${node.name.slice(0, 31)}…` : node.name);
    node.shape.addEventListener("focus", () => choose(node));
  }
  nodes.forEach(place);
}

function addFilters() {
  const hidden = new Set();
  for (const type of [...new Set(nodes.map((node) => node.type))].sort()) {
    const label = add(byId("types"), "label", { class: type });
    add(label, "input", { type: "checkbox", checked: "" }).addEventListener("change", () => {
      if (!hidden.delete(type)) hidden.add(type);
      for (const node of nodes) node.shape.classList.toggle("hidden", hidden.has(node.type));
      for (const { shape, from, to } of edges) shape.classList.toggle("hidden", hidden.has(from.type) || hidden.has(to.type));
    });
    label.append(type);
  }
  byId("find").addEventListener("input", ({ target }) => {
    highlight((node) => node.name.toLowerCase().includes(target.value.toLowerCase()));
  });
}

function addPanAndZoom() {
  const bounds = scene.getBBox();
  const [width, height] = [Math.max(bounds.width + 80, 800), Math.max(bounds.height + 80, 560)];
  canvas.setAttribute("viewBox", `${bounds.x + (bounds.width - width) / 2} ${bounds.y + (bounds.height - height) / 2} ${width} ${height}`);
  const view = canvas.viewBox.baseVal;
  const pointOf = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
  let held = null;
  canvas.addEventListener("pointerdown", (event) => {
    held = { at: pointOf(event), node: nodes.find((node) => node.shape.contains(event.target)) };
    choose(held.node);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!held) return;
    const { x, y } = pointOf(event);
    if (held.node) return place(Object.assign(held.node, { x, y }));
    view.x += held.at.x - x;
    view.y += held.at.y - y;
  });
  canvas.addEventListener("lostpointercapture", () => (held = null));
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const [{ x, y }, zoom] = [pointOf(event), event.deltaY > 0 ? 1.15 : 1 / 1.15];
    Object.assign(view, { x: x + (view.x - x) * zoom, y: y + (view.y - y) * zoom, width: view.width * zoom, height: view.height * zoom });
  });
}

connect();
layOut();
draw();
addFilters();
addPanAndZoom();
byId("counts").textContent = nodes.length
  ? `${nodes.length} entities, ${edges.length} relations${truncated ? "; more were left out" : ""}`
  : 'No relations yet. Try: memex store "Alice works on Project Atlas"';
