// A plan's files: the rest of the list, each diff once it is open and near, and the choice of them.

import { request } from "./sign-in.js";

const nearby = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => load(target)),
  { rootMargin: "800px" },
);
const boxes = () => [...document.querySelectorAll(".files input")];
let change;

export function watchChange() {
  document.addEventListener("replaced", adopt);
  document.addEventListener("change", ({ target }) => {
    if (target.id === "pick-all") boxes().forEach((box) => (box.checked = target.checked));
    if (target.closest(".change")) showChoice();
  });
  document.addEventListener("click", (event) => {
    const { target } = event;
    if (target.matches(".files a")) document.querySelector(target.hash).open = true;
    if (target.matches("a[download]")) {
      event.preventDefault();
      download(target);
    }
  });
  adopt();
}

// What the boxes show, in full, so that no earlier choice stands in for it.
export function choice() {
  const every = boxes();
  if (!every.length) return {};
  if (every.length < change.dataset.count) throw new Error("The list of files is still loading.");
  const chosen = every.filter((box) => box.checked);
  if (!chosen.length) throw new Error("Choose at least one file, or reject the plan.");
  const parts = chosen.filter((box) => box.dataset.hunks);
  if (chosen.length === every.length && !parts.length) return { only: ["."] };
  const hunks = Object.fromEntries(parts.map((box) => [JSON.parse(box.value), JSON.parse(box.dataset.hunks)]));
  return { only: chosen.map((box) => JSON.parse(box.value)), hunks: parts.length ? hunks : undefined };
}

async function adopt() {
  const section = document.querySelector(".change");
  const isNew = section && section !== change;
  change = section;
  if (!section) return;
  showChoice();
  if (!isNew) return;
  const watch = () => section.querySelectorAll(".patch").forEach((patch) => nearby.observe(patch));
  nearby.disconnect();
  watch();
  if (boxes().length >= section.dataset.count) return;
  const [list, cards] = (await fragment(section.dataset.files)).children;
  if (cards) section.querySelector(".files").append(...list.children);
  section.querySelector(".cards").append(cards ?? list);
  watch();
  showChoice();
}

async function load(patch) {
  const file = patch.parentElement;
  if (!file.open) return file.addEventListener("toggle", () => load(patch), { once: true });
  if ("loaded" in patch.dataset) return;
  patch.dataset.loaded = "";
  nearby.unobserve(patch);
  patch.replaceChildren(await fragment(`${change.dataset.files}/${file.dataset.position}`));
}

async function download({ href, download }) {
  try {
    const copy = URL.createObjectURL(await (await read(href)).blob());
    Object.assign(document.createElement("a"), { href: copy, download }).click();
  } catch (error) {
    Object.assign(document.getElementById("toast"), { textContent: error.message, hidden: false });
  }
}

async function fragment(url) {
  const template = document.createElement("template");
  try {
    template.innerHTML = await (await read(url)).text();
  } catch (error) {
    const textContent = `This part could not be loaded. ${error.message} Reload the page.`;
    template.content.append(Object.assign(document.createElement("p"), { className: "notice bad", textContent }));
  }
  return template.content;
}

async function read(url) {
  const reply = await request(url);
  if (!reply.ok) throw new Error((await reply.json()).error);
  return reply;
}

function showChoice() {
  const choosing = Boolean(document.querySelector("[data-chooses]"));
  const every = boxes();
  const left = every.filter((box) => !box.checked).length;
  change.classList.toggle("choosing", choosing);
  if (!choosing) return;
  const total = Number(change.dataset.count);
  const files = `${total.toLocaleString("en")} ${total === 1 ? "file" : "files"}`;
  const summary = document.getElementById("chosen");
  if (summary) summary.textContent = left ? `${total - left} of ${files} chosen` : files;
  Object.assign(document.getElementById("pick-all"), {
    checked: !left,
    indeterminate: left > 0 && left < every.length,
  });
  change.querySelectorAll(".file").forEach((file, at) => file.classList.toggle("left-out", !every[at].checked));
}
