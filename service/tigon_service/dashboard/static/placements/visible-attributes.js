// Which attributes of an item a page may read, when it calls the service with a token.

import { byId, element, redraw } from "../dom.js";
import { sampleAttributes } from "../rules/attributes.js";

const boxes = byId("visible-attributes");
const ticked = () => [...boxes.querySelectorAll(":checked")].map((box) => box.value);

function draw(names, chosen) {
  const chip = (value) =>
    element(
      "label",
      { className: "chip" },
      element("input", { type: "checkbox", value, checked: chosen.includes(value) }),
      value,
    );
  redraw(boxes, ...[...new Set(names)].map(chip));
}

export async function showVisibleAttributes(chosen, onChange) {
  draw(chosen, chosen);
  boxes.onchange = () => onChange(ticked());
  const known = await sampleAttributes();
  draw([...known.keys(), ...ticked()], ticked());
}
