// Adds a rule to the fields of a request, or takes one away. Other fields stay as they are.

const isEmpty = (value) => value === undefined || (typeof value === "object" && !Object.keys(value).length);

/** Without a value, or with an empty one, the field goes. */
export function withField(fields, name, value) {
  const { [name]: _, ...others } = fields;
  return isEmpty(value) ? others : { ...fields, [name]: value };
}

/** What a filter wants of one attribute, by operator. */
export const conditionsOf = (wanted) =>
  typeof wanted === "object" && !Array.isArray(wanted) ? wanted : { in: wanted };

/** Without a value, the condition goes. */
export function withCondition(filter = {}, attribute, operator, value) {
  const before = Object.hasOwn(filter, attribute) ? conditionsOf(filter[attribute]) : {};
  const conditions = withField(before, operator, value);
  const isPlain = Object.keys(conditions).join() === "in";
  return withField(filter, attribute, isPlain ? conditions.in : conditions);
}

const ADD = {
  filter({ filter = {} }, { attribute, operator, value }) {
    const isList = ["in", "not"].includes(operator) && Object.hasOwn(filter, attribute);
    const earlier = (isList ? conditionsOf(filter[attribute])[operator] : null) ?? [];
    const values = [...new Set([earlier, value].flat())];
    return withCondition(filter, attribute, operator, values.length > 1 ? values : value);
  },
  boost({ boost = [] }, { attribute, operator, value, factor }) {
    const filter = withCondition({}, attribute, operator, value);
    const isOther = (each) => JSON.stringify(each.filter) !== JSON.stringify(filter);
    return [...boost.filter(isOther), { filter, factor }];
  },
  pin: ({ pin = [] }, { itemId, position }) => [
    ...pin.filter((each) => each.item_id !== itemId && each.position !== position),
    { item_id: itemId, position },
  ],
  max_per: ({ max_per: caps }, { attribute, most }) => ({ ...caps, [attribute]: most }),
  exclude: ({ exclude = [] }, { itemId }) => [...new Set([...exclude, itemId])],
};

/** A rule names its `field`. It replaces one that it contradicts, such as a pin in the same place. */
export const withRule = (fields, rule) =>
  withField(fields, rule.field, ADD[rule.field]?.(fields, rule) ?? rule.value);
