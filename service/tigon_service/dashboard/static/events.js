// What a user can do with an item, as the service's events.

/** By event type. The service knows what each of these names means, whatever the model's log had. */
export const EVENT_NAMES = { view: "Viewed", cart: "In cart", purchase: "Bought", dislike: "Disliked" };

const PRICE_COLUMN = /^((unit|sale|item)[ _-]?)?price$/i;

export const randomName = (prefix) =>
  `${prefix}-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;

/** Undefined if the catalogue gives the item no price. */
export const priceOf = ({ attributes }) =>
  Object.entries(attributes).find(([name, value]) => PRICE_COLUMN.test(name) && Number.isFinite(value))?.[1];

export function eventOf(type, item, timestamp, orderId) {
  const line = type === "purchase" && { order_id: orderId, quantity: 1, value: priceOf(item) };
  return { item_id: item.item_id, timestamp, event_type: type, ...line };
}
