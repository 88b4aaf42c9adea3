// Small helpers for the document. Text is only ever set as text, so names and notes stay text.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

/** A new element, with these properties and children. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A row of a side list: its number, its name, something at the right, and a line of detail. */
export function row(place, name, right, detail, onclick) {
  return element("li", { onclick },
    element("span", { className: "place" }, place), element("span", {}, name), right,
    element("small", {}, detail));
}

/** Highlight a list's row, and bring it into view. */
export function markRow(list, place) {
  const old = list.querySelector("[aria-current]"), now = list.children[place];
  if (old === now) return;
  old?.removeAttribute("aria-current");
  now?.setAttribute("aria-current", "true");
  now?.scrollIntoView({ block: "nearest" });
}

/** Give a tag its colour, by a class name, and its text. */
export function tag(tone, text, target = element("span")) {
  return Object.assign(target, { className: `tag ${tone ?? ""}`, textContent: text ?? "" });
}

/** A canvas's context, with the canvas cleared and at the screen's resolution. */
export function blankContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight]
    .map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

const style = getComputedStyle(document.documentElement);
export const colour = (name) => style.getPropertyValue(`--${name}`);

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

const TOAST_MS = 2500, ERROR_MS = 7000;
let toastTimer;

/** Say something for a moment. */
export function toast(message) {
  const isError = message instanceof Error;
  $("#toast").textContent = isError ? message.message : message;
  $("#toast").className = isError ? "error" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("#toast").replaceChildren(), isError ? ERROR_MS : TOAST_MS);
}
