// Forms name an API call in `data-api`, and are sent to it as JSON.

import { choice } from "./change.js";
import { keepSecret, request } from "./sign-in.js";

export function watchForms() {
  document.addEventListener("submit", (event) => {
    if (!event.target.dataset.api) return;
    event.preventDefault();
    send(event.target);
  });
  document.addEventListener("click", ({ target }) => {
    for (const menu of document.querySelectorAll(".menu[open]")) {
      if (!menu.firstElementChild.contains(target)) menu.open = false;
    }
    if (target.closest("[data-closes]")) target.closest("dialog").close();
    if (target.closest("#toast")) target.closest("#toast").hidden = true;
    const opener = target.closest("[data-opens]");
    if (opener) document.getElementById(opener.dataset.opens).showModal();
  });
  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-reloads]")) {
      location.search = new URLSearchParams({ [target.name]: target.value });
    }
    if (target.matches("[data-shows]")) showFieldsFor(target);
  });
  addEventListener("hashchange", followSignInLink);
  followSignInLink();
}

// The key is in the link's fragment, which no server or proxy gets to log.
function followSignInLink() {
  if (location.pathname !== "/sign-in" || !location.hash) return;
  const form = document.getElementById("sign-in");
  form.secret.value = location.hash.slice(1);
  history.replaceState(null, "", "/sign-in");
  send(form);
}

function showFieldsFor(select) {
  for (const fields of select.form.querySelectorAll("[data-for]")) {
    fields.hidden = fields.disabled = fields.dataset.for !== select.value;
  }
}

async function send(form) {
  if (form.ariaBusy) return;
  const problem = form.querySelector("[data-problem]") ?? document.getElementById("toast");
  form.ariaBusy = problem.hidden = true;
  try {
    const body = bodyOf(form);
    conclude(form, body, await call(form.dataset.api, body));
  } catch (error) {
    problem.textContent = error.message;
    problem.hidden = false;
    document.dispatchEvent(new Event("refused"));
  } finally {
    form.ariaBusy = null;
  }
}

async function call(api, body) {
  const [method, path] = api.split(" ");
  const headers = { "Content-Type": "application/json" };
  const reply = await request(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const result = await reply.json().catch(() => ({}));
  if (reply.ok) return result;
  if (reply.status === 401 && path !== "/sign-in") location.reload();
  throw new Error(`${result.error ?? reply.statusText} ${result.hint ?? ""}`);
}

function conclude(form, body, result) {
  const { then } = form.dataset;
  if ("secret" in result) keepSecret(result.secret);
  form.closest("dialog")?.close();
  if (then === "here") location.reload();
  else if (then) location.assign(then === "plan" ? `/plans/${result.id}` : then);
  else document.dispatchEvent(new CustomEvent("moved", { detail: { body, plan: result } }));
}

// An empty field is left out, and one named `outer.inner` is nested.
function bodyOf(form) {
  const body = {};
  for (const field of form.querySelectorAll("[name]:enabled")) {
    if (field.value === "") continue;
    const [outer, inner] = field.name.split(".");
    if (inner) (body[outer] ??= {})[inner] = valueOf(field);
    else body[outer] = valueOf(field);
  }
  if ("chooses" in form.dataset) Object.assign(body, choice());
  return body;
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  if ("lines" in field.dataset) return field.value.split("\n").filter((line) => line.trim());
  return field.value;
}
