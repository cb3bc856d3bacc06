// Builds the page. Strings only ever become text nodes, so no item can bring markup with it.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function note(node, text, { failed = false } = {}) {
  node.textContent = text;
  node.classList.toggle("failed", failed);
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Run `work` one call at a time: however many calls come meanwhile, it runs once more. */
export function coalesced(work) {
  let running = null;
  let wanted = false;
  async function run() {
    while (wanted) {
      wanted = false;
      await work();
    }
  }
  return () => {
    wanted = true;
    return (running ??= run().finally(() => (running = null)));
  };
}
