// Draws each `.drawing` from the subgraph inside it. Given `data-expand` and `data-open`, two addresses that
// take an entity's id, a click brings in the neighbours and the panel links to the entity's page. `data-evidence`
// and `data-relation` do the like for a relation.
"use strict";
const SPACING = 100;
const CLOSEST_FIT = 1.7;
const MOST_STRETCH = 1.6;
const DAY = 864e5;

// Text goes in as textContent, so a name is never markup.
function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const shortened = (name) => (name.length > 24 ? `${name.slice(0, 23)}…` : name);
const wording = (edge) => edge.type.replaceAll("_", " ");
// Times here are readings of the local clock. A bare date, or the end of one, is such a reading already.
const onClock = (time) => time - new Date(time).getTimezoneOffset() * 6e4;
const readTime = (text) => (/T(00:00:00|23:59:59)Z/.test(text) ? Date.parse(text) : onClock(Date.parse(text)));
const dayOf = (time) => new Date(time).toISOString().slice(0, 10);
const sentence = (edge) => `${edge.from.name} ${wording(edge)} ${edge.to.name}`;
const spanOf = (edge) => (edge.invalid_at ? `${dayOf(edge.begins)} to ${dayOf(edge.ends)}` : `since ${dayOf(edge.begins)}`);
const fetched = async (url) => (await fetch(url)).json();
const otherEnd = (edge, node) => (edge.from === node ? edge.to : edge.from);

// Nodes repel, edges pull (less between hubs, or they would clump), and steps shrink. Nothing is random, so a
// graph always looks the same.
function layOut(nodes, moving, aspect) {
  for (let heat = 2 * SPACING; heat > 0.5; heat *= 0.985) {
    for (const node of moving) {
      let [fx, fy] = [(-0.7 * node.x) / aspect, -0.7 * node.y * aspect];
      for (const other of nodes) {
        const [dx, dy] = [node.x - other.x, node.y - other.y];
        const push = (0.7 * SPACING ** 2) / Math.max(dx * dx + dy * dy, 1);
        fx += dx * push;
        fy += dy * push;
      }
      for (const edge of node.edges) {
        const other = otherEnd(edge, node);
        const [dx, dy] = [node.x - other.x, node.y - other.y];
        const pull = Math.hypot(dx, dy) / SPACING / Math.min(node.edges.length, other.edges.length) ** 0.7;
        fx -= dx * pull;
        fy -= dy * pull;
      }
      const step = Math.min(1, heat / Math.max(Math.hypot(fx, fy), 1));
      node.x += fx * step;
      node.y += fy * step;
    }
  }
}

// Positions are scaled but text is not, so zooming in makes room for more labels.
class Drawing {
  nodes = new Map();
  edges = new Map();
  hiddenTypes = new Map();
  view = { x: 0, y: 0, scaleX: 1, scaleY: 1 };
  moment = onClock(Date.now());
  sought = "";
  expanded = [];

  constructor(root) {
    this.options = root.dataset;
    this.isInset = root.classList.contains("inset");
    this.buildStage(add(root, "div", { class: "stage" }));
    this.buildPanel(add(root, "aside"));
    this.merge(JSON.parse(root.querySelector("script").textContent));
    this.listen();
    this.fit();
    // A scroll bar that comes or goes must not undo a view that someone chose.
    new ResizeObserver(() => (this.isMoved ? this.paint() : this.fit())).observe(this.canvas);
    if (!this.isInset) this.restore(history.state);
  }

  // The view is kept in the browser's history, so that Back and reloading show it again. It holds no stored text.
  save() {
    if (this.isInset || this.isRestoring) return;
    const { expanded, view, sought, moment, isMoved, chosen } = this;
    const places = [...this.nodes.values()].map(({ id, x, y }) => [id, x, y]);
    const hidden = [...this.hiddenTypes].filter(([, isHidden]) => isHidden).map(([type]) => type);
    const day = this.slider.value === this.slider.max ? null : Math.floor(moment / DAY);
    const state = JSON.stringify({ expanded, view, sought, day, isMoved, places, hidden, chosen: chosen?.id });
    if (state !== history.state) history.replaceState(state, "");
  }

  async restore(state) {
    if (!state) return;
    const { expanded, view, sought, day, isMoved, places, hidden, chosen } = JSON.parse(state);
    this.isRestoring = true;
    const replies = await Promise.allSettled(expanded.map((id) => fetched(this.options.expand + id)));
    for (const { value } of replies) if (value) this.merge(value);
    for (const [id, x, y] of places) Object.assign(this.nodes.get(id) ?? {}, { x, y });
    for (const box of this.types.querySelectorAll("input")) {
      box.checked = !hidden.includes(box.name);
      this.hiddenTypes.set(box.name, !box.checked);
    }
    Object.assign(this, { expanded, view, isMoved, sought: (this.find.value = sought) });
    if (day !== null) this.slider.value = this.days.findLastIndex((change) => change <= day);
    this.chosen = this.nodes.get(chosen) ?? this.edges.get(chosen);
    this.slider.oninput();
    if (!isMoved) this.fit();
    this.isRestoring = false;
  }

  buildStage(stage) {
    stage.innerHTML = '<svg tabindex="0" role="group"></svg>';
    this.canvas = stage.firstChild;
    this.canvas.ariaLabel = "Graph. Arrows move it, plus and minus zoom, Tab visits the entities, Enter chooses one and Enter again opens it.";
    const arrow = { id: "arrow", viewBox: "0 0 10 10", refX: 8, refY: 5, markerWidth: 7, markerHeight: 7 };
    const marker = add(this.canvas, "marker", { ...arrow, markerUnits: "userSpaceOnUse", orient: "auto" });
    add(marker, "path", { d: "M0 0 10 5 0 10z" });
    [this.edgeLayer, this.nodeLayer] = [add(this.canvas, "g"), add(this.canvas, "g")];
    this.labelLayer = add(this.canvas, "g", { "aria-hidden": true });
    const buttons = add(stage, "div", { class: "zoom" });
    add(buttons, "button", { "aria-label": "Zoom in" }, "+").onclick = () => this.zoom(1.3);
    add(buttons, "button", { "aria-label": "Zoom out" }, "−").onclick = () => this.zoom(1 / 1.3);
    add(buttons, "button", {}, "Fit").onclick = () => this.fit();
  }

  buildPanel(panel) {
    if (this.options.title) add(panel, "h1", {}, this.options.title);
    this.counts = add(panel, "p", { class: "counts", "aria-live": "polite" });
    this.find = add(panel, "input", { type: "search", placeholder: "Find a name", "aria-label": "Find a name", autocomplete: "off" });
    this.find.oninput = () => {
      this.sought = this.find.value.toLowerCase();
      this.choose(null);
    };
    this.find.onkeydown = (event) => {
      const found = [...this.nodes.values()].filter((node) => node.shown && node.name.toLowerCase().includes(this.sought));
      if (this.sought && found.length) this.enter(event, found.sort((a, b) => a.name.length - b.name.length)[0]);
    };
    this.types = add(panel, "div", { class: "types" });
    const when = add(panel, "label", { class: "when" }, "As of ");
    this.day = add(when, "b", {}, "now");
    this.slider = add(when, "input", { type: "range", autocomplete: "off" });
    this.slider.oninput = () => {
      const isNow = this.slider.value === this.slider.max;
      this.moment = isNow ? onClock(Date.now()) : this.days[this.slider.value] * DAY + DAY - 1;
      this.slider.ariaValueText = this.day.textContent = isNow ? "now" : dayOf(this.moment);
      this.choose(this.chosen);
    };
    // The link stays while the rest is written anew, so that it can hold the focus.
    const details = add(panel, "section", { "aria-live": "polite" });
    [this.summary, this.link, this.list] = ["div", "a", "ul"].map((tag) => add(details, tag));
    details.addEventListener("keydown", ({ key }) => key === "Escape" && (this.chosen?.from ?? this.chosen)?.shape.focus());
  }

  // What is already drawn stays where it is, and the rest starts in a spiral around `origin`.
  merge({ nodes, edges, truncated }, origin = { x: 0, y: 0 }) {
    const fresh = nodes.filter((node) => !this.nodes.has(node.id));
    fresh.forEach((node, n) => {
      const reach = 0.6 * SPACING * Math.sqrt(n + 0.5);
      this.addNode(node, origin.x + reach * Math.cos(n * 2.4), origin.y + reach * Math.sin(n * 2.4));
    });
    for (const edge of edges) if (!this.edges.has(edge.id)) this.addEdge(edge);
    const aspect = this.canvas.clientWidth / this.canvas.clientHeight || 1;
    layOut([...this.nodes.values()], fresh, Math.min(aspect, 3) ** 0.7);
    this.truncated ||= truncated;
    this.stepThroughChanges();
    this.choose(this.chosen);
    return fresh;
  }

  addNode(node, x, y) {
    const shape = add(this.nodeLayer, "g", { class: `node ${node.type}`, tabindex: 0, role: "button", "aria-label": node.name });
    const [circle, label] = [add(shape, "circle"), add(this.labelLayer, "text", {}, shortened(node.name))];
    add(shape, "title", {}, node.name);
    this.nodes.set(node.id, Object.assign(node, { x, y, shape, circle, label, edges: [] }));
    shape.addEventListener("focus", () => this.choose(node));
    shape.addEventListener("keydown", (event) => this.enter(event, node));
    if (this.hiddenTypes.has(node.type)) return;
    this.hiddenTypes.set(node.type, false);
    const chip = add(this.types, "label", { class: node.type });
    add(chip, "input", { type: "checkbox", name: node.type, checked: "", autocomplete: "off" }).onchange = ({ target }) => {
      this.hiddenTypes.set(node.type, !target.checked);
      this.paint();
    };
    chip.append(node.type);
  }

  addEdge(edge) {
    const [from, to] = [this.nodes.get(edge.source_id), this.nodes.get(edge.target_id)];
    const shape = add(this.edgeLayer, "g", { class: "edge" });
    this.edges.set(edge.id, Object.assign(edge, {
      from, to, shape,
      begins: readTime(edge.valid_at),
      ends: edge.invalid_at ? readTime(edge.invalid_at) : Infinity,
      parallel: from.edges.filter((other) => otherEnd(other, from) === to).length,
      reach: add(shape, "path", { class: "reach" }),
      line: add(shape, "path", { "stroke-width": 0.7 + 2 * edge.weight ** 2, "marker-end": "url(#arrow)" }),
      label: add(this.labelLayer, "text", { class: "wording" }, shortened(wording(edge))),
    }));
    from.edges.push(edge);
    to.edges.push(edge);
  }

  // The slider stops at each day on which something began or ended, and last at the present.
  stepThroughChanges() {
    const wasNow = !this.days || this.slider.value === this.slider.max;
    const times = [...this.edges.values()].flatMap((edge) => [edge.begins, edge.ends]).filter(Number.isFinite);
    this.days = [...new Set(times.map((time) => Math.floor(time / DAY)))].sort((a, b) => a - b);
    this.slider.max = this.days.length;
    this.slider.value = wasNow ? this.days.length : this.days.indexOf(Math.floor(this.moment / DAY));
  }

  // Enter chooses an entity and hands the focus to its link, so that a second Enter opens its page.
  enter(event, node) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    this.choose(node);
    this.link.focus();
    this.activate(node);
  }

  async activate(item) {
    if (this.isInset) return location.assign(this.link.href);
    if (item.from || !this.options.expand || this.expanded.includes(item.id)) return;
    try {
      const fresh = this.merge(await fetched(this.options.expand + item.id), item);
      this.expanded.push(item.id);
      if (fresh.some((added) => !this.isInView(added))) this.fit();
    } catch {
      add(this.summary, "p", { role: "alert" }, "Its neighbours could not be loaded.");
    }
  }

  // `item` is a node, an edge or nothing.
  choose(item) {
    this.chosen = item;
    this.paint();
    this.summary.replaceChildren();
    this.list.replaceChildren();
    const page = item && this.options[item.from ? "relation" : "open"];
    Object.assign(this.link, { hidden: !page, href: page ? page + item.id : "", textContent: "Open its page →" });
    if (item) return item.from ? this.describeEdge(item) : this.describeNode(item);
    const action = this.options.expand
      ? "Click an entity to bring in its neighbours, or a relation for its evidence"
      : "Select an entity or a relation";
    add(this.summary, "p", {}, `${action}. Drag to move, scroll to zoom. A dashed relation has ended.`);
  }

  describeNode(node) {
    const { relation } = this.options;
    add(this.summary, "h2", {}, node.name);
    add(this.summary, "p", {}, `${node.type} · ${node.summary}`);
    for (const edge of node.edges.filter((link) => link.begins <= this.moment)) {
      const item = add(this.list, "li", { class: edge.ends <= this.moment ? "ended" : "" });
      add(item, relation ? "a" : "span", relation ? { href: relation + edge.id } : {}, sentence(edge));
      add(item, "small", {}, `${spanOf(edge)}, weight ${edge.weight.toFixed(2)}`);
    }
  }

  async describeEdge(edge) {
    add(this.summary, "h2", {}, sentence(edge));
    add(this.summary, "p", {}, `${spanOf(edge)}, weight ${edge.weight.toFixed(2)}`);
    if (!this.options.evidence || this.isInset) return;
    const evidence = await (edge.evidence ??= fetched(this.options.evidence + edge.id).catch(() => (edge.evidence = null)));
    if (this.chosen !== edge) return;
    this.list.replaceChildren();
    add(add(this.list, "li"), "small", {}, evidence ? "Evidence" : "Its evidence could not be loaded.");
    for (const { text, url } of evidence ?? []) add(add(this.list, "li"), "a", { href: url }, text);
  }

  paint() {
    const { chosen, moment, view } = this;
    const [nodes, edges] = [[...this.nodes.values()], [...this.edges.values()]];
    const size = Math.min(0.3 + Math.min(view.scaleX, view.scaleY) * 1.3, 1);
    this.canvas.style.setProperty("--size", size);
    for (const node of nodes) {
      const hasBegun = !node.edges.length || node.edges.some((edge) => edge.begins <= moment);
      node.shown = hasBegun && !this.hiddenTypes.get(node.type);
      node.lit = chosen
        ? node === chosen || node.edges.some((edge) => edge === chosen || otherEnd(edge, node) === chosen)
        : node.name.toLowerCase().includes(this.sought);
      [node.left, node.top] = [view.x + node.x * view.scaleX, view.y + node.y * view.scaleY];
      node.radius = size * Math.min(4 + 2.6 * Math.sqrt(node.edges.length), 20);
      node.circle.setAttribute("r", node.radius);
      node.shape.setAttribute("transform", `translate(${node.left} ${node.top})`);
      node.shape.classList.toggle("chosen", node === chosen);
    }
    for (const edge of edges) {
      edge.shown = edge.begins <= moment && edge.from.shown && edge.to.shown;
      edge.lit = chosen ? [edge, edge.from, edge.to].includes(chosen) : edge.from.lit && edge.to.lit;
      edge.shape.classList.toggle("ended", edge.ends <= moment);
      edge.shape.classList.toggle("chosen", edge === chosen);
      this.placeEdge(edge);
    }
    for (const { shape, label, shown, lit } of [...nodes, ...edges]) {
      shape.classList.toggle("absent", !shown);
      label.classList.add("absent");
      for (const element of [shape, label]) element.classList.toggle("dim", !lit);
    }
    const [shownNodes, shownEdges] = [nodes, edges].map((all) => all.filter((item) => item.shown));
    this.placeLabels(shownNodes, shownEdges);
    const holding = shownEdges.filter((edge) => edge.ends > moment).length;
    const counts = nodes.length
      ? `Entities: ${shownNodes.length} · Relations: ${holding}${this.truncated ? " · more were left out" : ""}`
      : 'No relations yet. Try: memex store "Heron works on Project Sonar"';
    if (this.counts.textContent !== counts) this.counts.textContent = counts;
    clearTimeout(this.saving);
    this.saving = setTimeout(() => this.save(), 300); // Browsers limit how often a page may write its history.
  }

  placeEdge(edge) {
    const { from, to, parallel } = edge;
    const [dx, dy] = [to.left - from.left, to.top - from.top];
    const bend = (from.id < to.id ? 1 : -1) * (parallel % 2 ? 1 : -1) * Math.ceil(parallel / 2) * 0.3;
    const [cx, cy] = [from.left + dx / 2 - dy * bend, from.top + dy / 2 + dx * bend];
    const short = (to.radius * 1.3 + 2) / Math.max(Math.hypot(to.left - cx, to.top - cy), 1);
    const tip = `${to.left + (cx - to.left) * short} ${to.top + (cy - to.top) * short}`;
    for (const path of [edge.line, edge.reach]) path.setAttribute("d", `M${from.left} ${from.top}Q${cx} ${cy} ${tip}`);
    [edge.left, edge.top] = [(from.left + dx / 2 + cx) / 2, (from.top + dy / 2 + cy) / 2];
  }

  // Where labels would overlap, the lit and the well connected keep theirs. A hub's may cover small nodes.
  placeLabels(nodes, edges) {
    nodes.sort((a, b) => (b === this.chosen) - (a === this.chosen) || b.edges.length - a.edges.length);
    const lit = nodes.filter((node) => node.lit);
    const [taken, width] = [[], this.canvas.clientWidth];
    const cover = (node) => taken.push([node.left, node.top, node.radius, node.radius]);
    const claim = ({ label, left }, top, letterWidth) => {
      const half = (label.textContent.length * letterWidth) / 2 + 3;
      const middle = left > 0 && left < width ? Math.min(Math.max(left, half), width - half) : left;
      if (taken.some(([x, y, w, h]) => Math.abs(x - middle) < w + half && Math.abs(y - top) < h + 7)) return false;
      label.classList.remove("absent");
      label.setAttribute("transform", `translate(${middle} ${top + 4})`);
      return taken.push([middle, top, half, 7]);
    };
    const place = (node) => {
      const below = node.edges.filter((edge) => otherEnd(edge, node).top > node.top + 15).length;
      const away = (2 * below > node.edges.length ? -1 : 1) * (node.radius + 13);
      claim(node, node.top + away, 6.6) || claim(node, node.top - away, 6.6);
    };
    const hubs = lit.splice(0, Math.ceil(lit.length / 8));
    for (const group of [hubs, lit]) {
      group.forEach(cover);
      group.forEach(place);
    }
    if (this.chosen || this.view.scaleX > 0.65) edges.forEach((edge) => edge.lit && claim(edge, edge.top, 5.4));
    nodes.filter((node) => !node.lit).forEach(place);
  }

  isInView({ left, top }) {
    return left > 40 && top > 20 && left < this.canvas.clientWidth - 40 && top < this.canvas.clientHeight - 40;
  }

  fit() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const [xs, ys] = ["x", "y"].map((axis) => [...this.nodes.values()].map((node) => node[axis]));
    const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
    if (!xs.length || !width) return;
    const room = [(width - Math.min(170, width / 4)) / (right - left), (height - 120) / (bottom - top)];
    const [scaleX, scaleY] = room.map((scale) => Math.min(scale, MOST_STRETCH * Math.min(...room), CLOSEST_FIT));
    this.isMoved = false;
    this.view = { scaleX, scaleY, x: (width - (left + right) * scaleX) / 2, y: (height - (top + bottom) * scaleY) / 2 - 16 };
    this.paint();
  }

  pan(dx, dy) {
    this.isMoved = true;
    this.view.x += dx;
    this.view.y += dy;
    this.paint();
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    if (this.view.scaleX * factor > 20 || this.view.scaleX * factor < 0.02) return;
    this.view.scaleX *= factor;
    this.view.scaleY *= factor;
    this.pan((this.view.x - x) * (factor - 1), (this.view.y - y) * (factor - 1));
  }

  listen() {
    const { canvas } = this;
    let held = null;
    canvas.addEventListener("pointerdown", ({ target, pointerId, x, y, button }) => {
      if (button) return;
      const under = (items) => [...items.values()].find(({ shape }) => shape.contains(target));
      held = { x, y, travelled: 0, node: under(this.nodes), edge: under(this.edges) };
      canvas.setPointerCapture(pointerId);
    });
    canvas.addEventListener("pointermove", ({ x, y }) => {
      if (!held) return;
      const [dx, dy] = [x - held.x, y - held.y];
      Object.assign(held, { x, y, travelled: held.travelled + Math.hypot(dx, dy) });
      if (!held.node) return this.pan(dx, dy);
      held.node.x += dx / this.view.scaleX;
      held.node.y += dy / this.view.scaleY;
      this.paint();
    });
    canvas.addEventListener("pointerup", () => {
      if (!held || held.travelled > 4) return;
      const item = held.node ?? held.edge;
      this.choose(item);
      if (item) this.activate(item);
    });
    // Leaving the page cannot wait for the timer.
    for (const type of ["click", "beforeunload"]) addEventListener(type, () => this.save(), true);
    canvas.addEventListener("lostpointercapture", () => (held = null));
    canvas.addEventListener("wheel", (event) => {
      if (this.isInset && !event.ctrlKey) return; // The page around it must still scroll.
      event.preventDefault();
      const { left, top } = canvas.getBoundingClientRect();
      this.zoom(event.deltaY > 0 ? 1 / 1.12 : 1.12, event.x - left, event.y - top);
    }, { passive: false });
    const keys = {
      ArrowLeft: () => this.pan(40, 0),
      ArrowRight: () => this.pan(-40, 0),
      ArrowUp: () => this.pan(0, 40),
      ArrowDown: () => this.pan(0, -40),
      "+": () => this.zoom(1.3),
      "-": () => this.zoom(1 / 1.3),
      0: () => this.fit(),
      Escape: () => this.choose(null),
    };
    canvas.addEventListener("keydown", (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
  }
}

for (const root of document.querySelectorAll(".drawing")) new Drawing(root);
