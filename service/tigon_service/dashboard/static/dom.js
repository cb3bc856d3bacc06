// Builds the page. Strings only ever become text nodes, so no item can bring markup with it.

const CONTROLS = "button, input, select, textarea, summary";

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** A button that is drawn again keeps the focus if it keeps its `name`. */
export const button = (properties, ...children) =>
  element("button", { type: "button", ...properties }, ...children);

export const remark = (text, kind = "") => element("p", { className: `note ${kind}` }, text);

export function note(node, text, { failed = false } = {}) {
  node.textContent = text;
  node.classList.toggle("failed", failed);
}

/** Return a function that gives the focus back to its control, or to what took its place. */
export function rememberFocus() {
  const focused = document.activeElement;
  const panel = focused.closest("[tabindex]");
  const controls = () => [...panel.querySelectorAll(CONTROLS)].filter((c) => c.checkVisibility());
  const place = panel && controls().indexOf(focused);
  return () => {
    if (!panel || document.activeElement === focused) return;
    const now = controls();
    const same = now.find((other) => other === focused || (other.name && other.name === focused.name));
    (same ?? now[place] ?? panel).focus({ preventScroll: true });
  };
}

/** Replace a node's children, without dropping the keyboard's focus. */
export function redraw(node, ...children) {
  const restoreFocus = node.contains(document.activeElement) ? rememberFocus() : null;
  node.replaceChildren(...children.filter(Boolean));
  restoreFocus?.();
}

/** Leave a node alone unless its text changes, so that what is selected in it stays selected. */
export function redrawIfChanged(node, ...children) {
  if (children.map((child) => child.textContent).join("") !== node.textContent) redraw(node, ...children);
}

/** What a press brings under the pointer, or into focus, must not get its second half. */
export function ignoreRepeatedPresses() {
  const ignoreIf = (isRepeat) => (event) => {
    if (!isRepeat(event) || !event.target.closest("button:not(.repeatable)")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", ignoreIf(({ detail }) => detail > 1), true);
  addEventListener("keydown", ignoreIf(({ key, repeat }) => repeat && key === "Enter"), true);
}
