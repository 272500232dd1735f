// Keeps a page current by fetching it again and replacing the `data-live` parts that differ.
// A page that shows a question is never given another: it says that it is stale.

import { pageOf, request } from "./sign-in.js";

const BETWEEN_MS = 200;
const RUNNING_MS = 1000;
const IDLE_MS = 30_000;
const RECONNECT_MS = 1000;
// Longer than a double click, so that one cannot approve the next gate too.
const ARMING_MS = 800;

// A part that holds a person's choices names its version, so that it is replaced only with that.
const version = (part) => part.dataset.live || part.outerHTML;
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
let moves = 0;
let main, served, shownDigest, listening, timer, fetching, wanted;

export function watchPlans() {
  main = document.querySelector("main");
  if (!main.dataset.events) return;
  served = new Map([...main.querySelectorAll("[data-live]")].map((part) => [part.id, version(part)]));
  shownDigest = main.dataset.digest;
  document.addEventListener("visibilitychange", listen);
  document.addEventListener("refused", refresh);
  document.addEventListener("close", refresh, true);
  document.addEventListener("moved", ({ detail: { body, plan } }) => {
    // The person's own move releases the page, unless it only met a question that they never saw.
    if (body.digest || !plan.digest) shownDigest = plan.digest;
    moves += 1;
    refresh();
  });
  listen();
}

// A browser allows six connections to a host, so a hidden tab gives up its own.
async function listen() {
  listening?.abort();
  const { signal } = (listening = new AbortController());
  while (!document.hidden && !signal.aborted) {
    await follow(signal).catch(() => {});
    if (!signal.aborted) refresh();
    await pause(RECONNECT_MS);
  }
}

// Whatever the event stream sends is only a cue to look again.
async function follow(signal) {
  const stream = (await request(main.dataset.events, { signal })).body.getReader();
  while (!(await stream.read()).done) refresh();
}

async function refresh() {
  wanted = true;
  if (fetching) return;
  fetching = true;
  clearTimeout(timer);
  while (wanted) {
    wanted = false;
    const movesBefore = moves;
    const page = await latest();
    document.getElementById("offline").hidden = Boolean(page);
    // A page that raced the person's own move would look like someone else's.
    if (page && moves === movesBefore && !document.querySelector("[aria-busy]")) show(page);
    await pause(BETWEEN_MS);
  }
  fetching = false;
  timer = setTimeout(refresh, "running" in main.dataset && !document.hidden ? RUNNING_MS : IDLE_MS);
}

async function latest() {
  try {
    const reply = await request(location.href);
    if (reply.status === 401) location.reload();
    return reply.ok && (await pageOf(reply));
  } catch {
    return null;
  }
}

function show(page) {
  const next = page.querySelector("main").dataset;
  const settled = "ended" in next && !next.digest;
  markStale(Boolean(shownDigest) && next.digest !== shownDigest && !settled);
  if ("stale" in main.dataset || document.querySelector("dialog[open]")) return;
  if (next.digest && next.digest !== main.dataset.digest) arm();
  page.querySelectorAll("[data-live]").forEach(replace);
  document.title = page.title;
  shownDigest = main.dataset.digest = next.digest ?? "";
  main.toggleAttribute("data-running", "running" in next);
  document.dispatchEvent(new Event("replaced"));
}

function markStale(stale) {
  main.toggleAttribute("data-stale", stale);
  document.getElementById("stale")?.toggleAttribute("hidden", !stale);
  document.getElementById("question")?.toggleAttribute("hidden", stale);
}

function arm() {
  const answer = document.querySelector(".answer");
  answer.inert = true;
  setTimeout(() => (answer.inert = false), ARMING_MS);
}

function replace(fresh) {
  if (served.get(fresh.id) === version(fresh)) return;
  served.set(fresh.id, version(fresh));
  const part = document.getElementById(fresh.id);
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  for (const details of part.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${details.id}`)?.toggleAttribute("open", details.open);
  }
  part.replaceWith(fresh);
  if (focused) document.getElementById(focused)?.focus();
}
