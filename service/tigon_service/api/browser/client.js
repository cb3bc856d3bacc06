// Tigon's client for a shop's pages. It fills each element that has data-tigon="PLACEMENT", and
// sends the clicks on its items, and a view for each element that has data-tigon-view="ITEM_ID".
(() => {
  "use strict";
  if (window.Tigon) return;

  const script = document.currentScript;
  const STORAGE_KEY = `tigon:${new URL(".", script.src)}`;
  const TIMEOUT_MS = 10_000;
  const PAUSES_MS = [500, 2_000];
  const USUAL_NAMES = {
    title: ["title", "name"],
    image: ["image", "image_url", "image_link"],
    url: ["url", "link"],
  };

  const ownDisplays = new WeakMap(); // a page's `display` would win over `hidden`
  let givenToken = script.dataset.token || null; // a logged-in user's, from the shop's server
  let visitor = null; // a promise of {token, user_id}

  // Storage throws where the user has blocked it. A visitor then lasts for one page.
  function storage(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  const savedVisitor = () => storage((it) => JSON.parse(it.getItem(STORAGE_KEY)));

  async function post(path, body, token) {
    const response = await fetch(new URL(path, script.src), {
      method: "POST",
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      body: JSON.stringify(body),
      credentials: "omit",
      keepalive: path === "events", // a click's event must outlive its page
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const answer = await response.json();
    if (response.ok) return answer;
    throw Object.assign(new Error(`Tigon: ${answer.error?.message}`), { status: response.status });
  }

  function fetchVisitor() {
    const fetched = post("tokens", { renew: savedVisitor()?.token }).then(
      (answer) => {
        if (visitor === fetched) storage((it) => it.setItem(STORAGE_KEY, JSON.stringify(answer)));
        return answer;
      },
      (error) => {
        if (visitor === fetched) visitor = null;
        throw error;
      },
    );
    return fetched;
  }

  function currentVisitor() {
    const saved = savedVisitor();
    return (visitor ??= saved?.token ? Promise.resolve(saved) : fetchVisitor());
  }

  async function call(path, body) {
    if (givenToken) return post(path, body, givenToken);
    const used = currentVisitor();
    try {
      return await post(path, body, (await used).token);
    } catch (error) {
      if (error.status !== 401) throw error;
      if (visitor === used) visitor = fetchVisitor(); // once, however many calls it failed
      return post(path, body, (await currentVisitor()).token);
    }
  }

  function recommend(placement, fields = {}) {
    const path = fields.item_ids ? "together" : fields.item_id ? "similar" : "recommend";
    return call(path, { ...fields, placement });
  }

  // The ID makes a resend harmless.
  async function send(eventType, itemId, fields = {}) {
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const events = [{ event_id: id, ...fields, event_type: eventType, item_id: itemId }];
    for (const pause of PAUSES_MS) {
      try {
        return await call("events", { events });
      } catch (error) {
        if (error.status < 500 && error.status !== 429) throw error;
        await new Promise((resolve) => setTimeout(resolve, pause));
      }
    }
    return call("events", { events });
  }

  function valueOf(item, name) {
    const values = { ...item.attributes, item_id: item.item_id };
    const found = [name, ...(USUAL_NAMES[name] ?? [])].find((each) => Object.hasOwn(values, each));
    return [values[found] ?? []].flat();
  }

  // An attribute such as "javascript:…" must not become a link.
  function setAddress(element, property, text) {
    const link = Object.assign(document.createElement("a"), { href: text });
    if (text && ["http:", "https:"].includes(link.protocol)) element[property] = link.href;
  }

  function usualCard(item) {
    const part = (tag, parent, data) => {
      const element = parent.appendChild(document.createElement(tag));
      Object.assign(element.dataset, data);
      return element;
    };
    const fragment = document.createDocumentFragment();
    const card = part("a", fragment, {});
    card.className = "tigon-item";
    if (valueOf(item, "image").length) part("img", card, { src: "image" }).alt = "";
    part("div", card, { text: valueOf(item, "title").length ? "title" : "item_id" });
    if (valueOf(item, "price").length) part("div", card, { text: "price" });
    return fragment;
  }

  function render(item, slot, recommendationId) {
    const card = slot.querySelector("template")?.content.cloneNode(true) ?? usualCard(item);
    const address =
      slot.dataset.link?.replaceAll("{item_id}", encodeURIComponent(item.item_id)) ??
      valueOf(item, "url")[0];
    for (const link of card.querySelectorAll("a:not([href])")) setAddress(link, "href", address);
    for (const image of card.querySelectorAll("img[data-src]")) {
      setAddress(image, "src", valueOf(item, image.dataset.src)[0]);
    }
    for (const element of card.querySelectorAll("[data-text]")) {
      element.textContent = valueOf(item, element.dataset.text).join(", ");
    }
    const clicked = (event) => {
      if (event.button > 1) return; // the right button opens a menu
      send("click", item.item_id, { recommendation_id: recommendationId }).catch(console.error);
    };
    for (const element of card.children) {
      element.dataset.tigonItem = item.item_id;
      element.addEventListener("click", clicked);
      element.addEventListener("auxclick", clicked);
    }
    return card;
  }

  // A slot is hidden when it has nothing to show, as in a holdout or an outage.
  async function show(slot, fields = {}) {
    const { tigon: placement, similar, together } = slot.dataset;
    let answer = { items: [] };
    try {
      const cart = together?.startsWith("[") ? JSON.parse(together) : [together];
      const about = together === undefined ? { item_id: similar } : { item_ids: cart };
      if (cart.length) answer = await recommend(placement, { ...about, ...fields });
      return answer;
    } finally {
      for (const old of slot.querySelectorAll("[data-tigon-item]")) old.remove();
      slot.append(...answer.items.map((item) => render(item, slot, answer.recommendation_id)));
      if (!ownDisplays.has(slot)) ownDisplays.set(slot, slot.style.display);
      slot.hidden = !answer.items.length;
      slot.style.display = slot.hidden ? "none" : ownDisplays.get(slot);
    }
  }

  // Call it at a login or a logout, with the user's token or with none.
  function identify(token = null) {
    givenToken = token;
    visitor = null;
    storage((it) => it.removeItem(STORAGE_KEY));
  }

  async function start() {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const calls = [
      ...all("[data-tigon-view]").map((element) => send("view", element.dataset.tigonView)),
      ...all("[data-tigon]").map((slot) => show(slot)),
    ];
    await Promise.all(calls.map((each) => each.catch(console.error)));
  }

  // A page with a user's token follows a login, which has merged the visitor into the account.
  if (givenToken) identify(givenToken);
  const loaded = new Promise((resolve) => {
    if (document.readyState !== "loading") resolve();
    else document.addEventListener("DOMContentLoaded", resolve);
  });
  const visitorId = async () => (givenToken ? null : (await currentVisitor()).user_id);
  window.Tigon = { recommend, show, send, identify, visitorId, ready: loaded.then(start) };
})();
