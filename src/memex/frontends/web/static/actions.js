// Acting on records: a button sends steps to the server, the page loads again, and a note offers to undo them.
"use strict";
(() => {
  // Signing in leaves the key in the address. Storage, unlike a cookie, is this port's alone.
  const handed = location.hash.match(/^#key=([\w-]+)$/);
  if (handed) {
    localStorage.memexKey = handed[1];
    history.replaceState(null, "", location.pathname + location.search);
  }
  const overlays = document.getElementById("overlays");
  if (!overlays) return;

  const [told, selection] = ["told", "selection"].map((id) => document.getElementById(id));
  const all = (selector) => [...document.querySelectorAll(selector)];
  const picked = () => [...new Set(all(".pick:checked").map((box) => box.value))];
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const questions = all(".question");
  const refused = new Map(); // What was typed as a correction that failed, by its record's address.
  let [note, isBusy, current, lastPicked] = [{}, false, 0, null];

  async function post(name, body) {
    const response = await fetch(location.origin + overlays.dataset.base + name, {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-Memex-Key": localStorage.memexKey ?? "none" },
      referrerPolicy: "same-origin", // Without any, a browser may hide the page's origin too.
      body: JSON.stringify(body),
    }).catch(() => Promise.reject(new Error("the server does not answer")));
    const answer = await response.json().catch(() => ({ error: "the server failed; its log has the cause" }));
    if (!response.ok) throw new Error(answer.error);
    return answer;
  }

  function tell(news) {
    note = news;
    const failures = news.failed.map(({ label, error }) => element("li", label ? `“${label}”: ${error}` : error));
    const failed = news.told ? `${failures.length} failed:` : "Nothing was changed:";
    told.querySelector("p").textContent = [news.told, failures.length && failed].filter(Boolean).join(". ");
    told.querySelector("ul").replaceChildren(...failures);
    told.querySelector("[data-act=undo]").hidden = !news.undo.length;
    told.classList.toggle("bad", failures.length > 0);
    told.hidden = false;
  }

  // One at a time, or a key that is held down would answer questions that no one has read.
  async function attempt(work) {
    if (isBusy) return;
    document.body.ariaBusy = isBusy = true;
    try {
      if ((await work()) === "leaving") return;
    } catch (error) {
      tell({ told: "", failed: [{ error: error.message }], undo: [] });
    }
    document.body.ariaBusy = isBusy = false;
  }

  function show(news, address) {
    if (!news.told) return tell(news);
    sessionStorage.memexNote = JSON.stringify({ back: location.href, question: current, ...news });
    if (address && new URL(address, location).href !== location.href) location.assign(address);
    else location.reload();
    return "leaving";
  }

  async function undo() {
    const undone = await post("act", { steps: note.undo });
    const question = note.question;
    return show({ ...undone, told: undone.told && "Undone", undo: [], question }, note.back);
  }

  // Resolves to the value that the person gave, or to null if they went back.
  function ask(dialog, { records, text, projects }) {
    const form = dialog.querySelector("form");
    form.querySelector("ul")?.replaceChildren(...records.map(({ label }) => element("li", label)));
    form.querySelector("select")?.replaceChildren(
      ...projects.map((folder) => new Option(folder.replace("projects/", ""), folder)),
      new Option("Every project (global)", ""),
    );
    if (form.querySelector("textarea")) form.value.value = text;
    dialog.showModal();
    document.body.ariaBusy = false;
    return new Promise((resolve) => {
      form.onsubmit = () => resolve(form.value?.value ?? "");
      dialog.onclose = () => dialog.open || resolve(null);
    });
  }

  async function act({ act: action, uri, value = "" }) {
    let steps = (uri ? [uri] : picked()).map((address) => [action, address, value]);
    const dialog = document.getElementById(`ask-${action}`);
    if (dialog) {
      const targets = await post("targets", { steps });
      const given = await ask(dialog, { ...targets, text: refused.get(steps[0][1]) ?? targets.text });
      if (given === null) return;
      if (action === "correct") refused.set(steps[0][1], given); // One that succeeds loads the page anew.
      document.body.ariaBusy = true;
      steps = targets.records.map((record) => [action, record.uri, given]);
    }
    const news = await post("act", { steps, confirmed: Boolean(dialog) });
    return show(news, uri && news.open);
  }

  function countPicked() {
    const { length } = picked();
    selection.hidden = !length;
    selection.querySelector("b").textContent = `${length} selected`;
    selection.querySelector("[data-act=correct]").hidden = length !== 1;
  }

  function setPicked(boxes, checked) {
    for (const box of boxes) box.checked = checked;
    countPicked();
  }

  function pick(box, withRange) {
    const boxes = all(".pick");
    const [from, to] = [box, (withRange && lastPicked) || box].map((end) => boxes.indexOf(end)).sort((a, b) => a - b);
    const chosen = new Set(boxes.slice(from, to + 1).map(({ value }) => value));
    setPicked(boxes.filter(({ value }) => chosen.has(value)), box.checked); // A record may be listed twice.
    lastPicked = box;
  }

  function choose(index, scroll = true) {
    current = Math.max(0, Math.min(index, questions.length - 1));
    questions.forEach((question, at) => (question.ariaCurrent = at === current));
    if (scroll) questions[current]?.scrollIntoView({ block: "nearest" });
  }

  const commands = {
    undo: () => attempt(undo),
    "catch-up": () => attempt(async () => show(await post("catch-up", {}))),
    dismiss: () => (told.hidden = true),
    cancel: (button) => button.closest("dialog").close(),
    "select-all": () => setPicked(all(".pick"), true),
    "select-none": () => setPicked(all(".pick"), false),
  };

  document.addEventListener("click", ({ target, shiftKey }) => {
    if (target.matches(".pick")) return pick(target, shiftKey);
    if (target.closest(".question")) choose(questions.indexOf(target.closest(".question")), false);
    const button = target.closest("[data-act]");
    if (button) (commands[button.dataset.act] ?? (() => attempt(() => act(button.dataset))))(button);
  });

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (target.closest("dialog") && key === "Enter" && (event.ctrlKey || event.metaKey)) target.form?.requestSubmit();
    if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog, select, textarea, input:not(.pick)")) return;
    if (key === "j" || key === "k") return choose(current + (key === "j" ? 1 : -1));
    if (event.repeat) return;
    if (key === "Escape") commands["select-none"]();
    else if (key === "u" && !told.hidden && note.undo.length) commands.undo();
    else questions[current]?.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`)?.click();
  });

  const kept = JSON.parse(sessionStorage.memexNote ?? "null");
  sessionStorage.removeItem("memexNote");
  if (kept) tell(kept);
  choose(kept?.question ?? 0, Boolean(kept));
})();
