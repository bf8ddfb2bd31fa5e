// Conveniences only: every page but the drawing works without them.
"use strict";
const { dataset: look } = document.documentElement;
if (localStorage.theme) look.theme = localStorage.theme;

function switchTheme() {
  const isDark = look.theme ? look.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = look.theme = isDark ? "light" : "dark";
}

function goToSearch(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select, textarea")) return;
  event.preventDefault();
  const [box, { search }] = [document.getElementById("q"), document.querySelector("main").dataset];
  if (box) box.select();
  else if (search) location.assign(search);
}

// A menu closes on Escape, and when a click or the focus goes elsewhere.
function closeMenus({ type, key, target }) {
  for (const menu of document.querySelectorAll(".switcher[open]")) {
    if (type === "keydown" ? key !== "Escape" : menu.contains(target)) continue;
    menu.open = false;
    if (type === "keydown") menu.querySelector("summary").focus();
  }
}

// While the marker moves, the rows in sight follow it. Where it rests, that day's facts are fetched and put in
// place around it, so that it keeps the focus.
function followMarker(timeline) {
  const [slider, form] = [timeline.querySelector("[type=range]"), document.getElementById("when")];
  let latest;
  slider.addEventListener("input", () => {
    const chosen = slider.valueAsNumber;
    const day = new Date(Date.parse(timeline.dataset.first) + chosen * 864e5).toISOString().slice(0, 10);
    for (const row of timeline.querySelectorAll("li")) {
      const { begins, ends } = row.dataset;
      const holds = row.classList.toggle("holds", begins <= chosen && (ends === "" || chosen < ends));
      row.querySelector(".verdict").textContent = holds ? "holds" : "does not hold";
    }
    timeline.style.setProperty("--chosen", chosen);
    slider.ariaValueText = form.as_of.value = day;
    latest = null;
    document.getElementById("held").textContent = "…";
    document.getElementById("day").textContent = `on ${day}`;
  });
  slider.addEventListener("change", async () => {
    const address = (latest = new URL(location));
    address.searchParams.set("as_of", form.as_of.value);
    address.searchParams.delete("offset");
    history.replaceState(null, "", address);
    const html = await fetch(address).then((reply) => reply.text(), () => "");
    if (address !== latest) return;
    const page = new DOMParser().parseFromString(html, "text/html");
    if (!page.getElementById("facts")) return location.reload();
    for (const id of ["held", "facts", "pages", "now"]) document.getElementById(id).replaceWith(page.getElementById(id));
  });
}

for (const type of ["keydown", "pointerdown", "focusin"]) document.addEventListener(type, closeMenus);
document.addEventListener("keydown", goToSearch);
document.addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", switchTheme);
  document.querySelectorAll(".timeline").forEach(followMarker);
  const menu = document.querySelector(".side nav");
  if (menu) menu.scrollLeft = (menu.querySelector("[aria-current]")?.offsetLeft ?? 0) - innerWidth / 3;
});
