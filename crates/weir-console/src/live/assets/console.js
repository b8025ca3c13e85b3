// What pages cannot do by themselves: stay current, zoom by dragging, and take shortcuts.

const REFRESH_MILLISECONDS = 5000;
const LEAST_DRAG_PIXELS = 8;

/**
 * Whether replacing a part of the page would disturb its reader.
 * @param {Element} part
 */
function isInUse(part) {
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && selection.containsNode(part, true);
  const isScrolled = [...part.querySelectorAll(".scroll")].some((it) => it.scrollLeft > 0);
  return isSelected || isScrolled || part.querySelector(":focus-visible, .selection") !== null;
}

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok || response.redirected) throw new Error(`the page answers ${response.status}`);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(part.id);
    if (replacement && !isInUse(part)) part.replaceWith(replacement);
  }
}

async function keepCurrent() {
  const warning = document.getElementById("stale");
  while (warning && document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
    if (!document.hidden) warning.hidden = await refresh().then(() => true, () => false);
  }
}

/** @param {PointerEvent} press */
function zoomByDragging(press) {
  const plot = press.target instanceof Element && press.target.closest("svg[data-from]");
  if (!(plot instanceof SVGSVGElement) || press.button !== 0) return;
  const { left, width } = plot.getBoundingClientRect();
  const [from, to] = [plot.dataset.from, plot.dataset.to].map((time) => Date.parse(time ?? ""));
  /** @param {PointerEvent} event */
  const span = (event) =>
    [press, event].map((it) => Math.min(Math.max(it.clientX - left, 0), width)).sort((a, b) => a - b);

  const shade = plot.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "rect"));
  shade.classList.add("selection");
  plot.setPointerCapture(press.pointerId);
  plot.onpointermove = (move) => {
    const [start, end] = span(move);
    shade.setAttribute("x", String(start));
    shade.setAttribute("width", String(end - start));
  };
  plot.onpointerup = plot.onpointercancel = (release) => {
    plot.onpointermove = plot.onpointerup = plot.onpointercancel = null;
    shade.remove();
    const [start, end] = span(release);
    if (release.type !== "pointerup" || end - start < LEAST_DRAG_PIXELS) return;
    const address = new URL(location.href);
    address.searchParams.set("from", new Date(from + ((to - from) * start) / width).toISOString());
    address.searchParams.set("to", new Date(from + ((to - from) * end) / width).toISOString());
    location.assign(address);
  };
}

/** @param {KeyboardEvent} event */
function takeShortcut(event) {
  const { key, target, ctrlKey, metaKey } = event;
  if (key === "Enter" && (ctrlKey || metaKey) && target instanceof HTMLTextAreaElement) {
    target.form?.querySelector("button")?.click();
  } else if (key === "/" && target instanceof Element && !target.matches("input, textarea, select")) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
}

/** @param {Event} change */
function submitAtOnce({ target }) {
  const isField = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  if (isField && target.hasAttribute("data-submits")) target.form?.submit();
}

addEventListener("pointerdown", zoomByDragging);
addEventListener("keydown", takeShortcut);
addEventListener("change", submitAtOnce);
keepCurrent();
