// What the user has built or typed. It outlives a reload, and ends with the tab.

const PREFIX = "tigon-1-"; // the number is the format's version

export const recall = (name) => JSON.parse(sessionStorage.getItem(PREFIX + name));
export const remember = (name, value) => sessionStorage.setItem(PREFIX + name, JSON.stringify(value));

/** What a link asks for. After a reload, what the user has done since comes first. */
export function linked(name) {
  const isNew = performance.getEntriesByType("navigation")[0].type === "navigate";
  return isNew ? new URLSearchParams(location.search).getAll(name) : [];
}
