// A sign-in's secret stays in this origin's storage, and goes only with the requests made here.

const SECRET = "sign-in";

export const keepSecret = (secret) => localStorage.setItem(SECRET, secret);

export function request(url, { headers, ...options } = {}) {
  const Authorization = `Bearer ${localStorage.getItem(SECRET) ?? ""}`;
  return fetch(url, { ...options, headers: { ...headers, Authorization } });
}

export async function pageOf(reply) {
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

// Following a link sends no secret, so it brings a hidden sign-in form in place of the page.
export async function enter() {
  const form = document.querySelector("main[hidden]");
  if (!form) return;
  const reply = await request(location.href, { headers: { Accept: "text/html" } }).catch(() => null);
  if (!reply || reply.status === 401) {
    form.hidden = false;
    form.querySelector("input").focus();
    return;
  }
  const page = await pageOf(reply);
  document.title = page.title;
  document.body = page.body;
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
}
