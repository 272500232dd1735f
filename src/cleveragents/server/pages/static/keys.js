// `data-key` presses a control and `data-goes` only focuses it, so no single key approves anything.

export function watchKeys() {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    if (key === "Enter" && modified && target.matches("textarea")) target.form.requestSubmit();
    if (key === "Escape") document.querySelector(".menu[open]")?.removeAttribute("open");
    const typing = target.matches("textarea, select, input:not([type=checkbox])");
    if (modified || typing || document.querySelector("dialog[open]")) return;
    if (act(key)) event.preventDefault();
  });
}

function act(key) {
  const control = (name) => document.querySelector(`[data-${name}="${CSS.escape(key)}"]:not([hidden] *)`);
  const file = document.activeElement.closest(".choosing .file");
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (key === "x" && file) document.getElementById(`pick-${file.dataset.position}`).click();
  else if (control("goes")) control("goes").focus();
  else if (control("key")) control("key").click();
  else return false;
  return true;
}

function step(by) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  const next = stops[Math.max(stops.indexOf(document.activeElement) + by, 0)];
  next?.focus({ preventScroll: true });
  const file = next?.closest(".file");
  (file ?? next)?.scrollIntoView({ block: file ? "start" : "nearest" });
}
