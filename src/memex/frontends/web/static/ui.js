// Conveniences only: every page but the drawing works without them.
"use strict";
const { dataset: look } = document.documentElement;
if (localStorage.theme) look.theme = localStorage.theme;

function switchTheme() {
  const isDark = look.theme ? look.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = look.theme = isDark ? "light" : "dark";
}

function goToSearch(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  const [box, { search }] = [document.getElementById("q"), document.querySelector("main").dataset];
  if (box) box.select();
  else if (search) location.assign(search);
}

function followMarker(timeline) {
  const [slider, form] = [timeline.querySelector("[type=range]"), document.getElementById("when")];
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
    document.getElementById("held").textContent = timeline.querySelectorAll(".holds").length;
    document.getElementById("day").textContent = `on ${day}`;
  });
  slider.addEventListener("change", () => {
    if (form.holding.checked) return form.submit();
    const address = new URL(location);
    address.searchParams.set("as_of", form.as_of.value);
    history.replaceState(null, "", address);
  });
}

document.addEventListener("keydown", goToSearch);
document.addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", switchTheme);
  document.querySelectorAll(".timeline").forEach(followMarker);
  const menu = document.querySelector(".side nav");
  if (menu) menu.scrollLeft = (menu.querySelector("[aria-current]")?.offsetLeft ?? 0) - innerWidth / 3;
});
