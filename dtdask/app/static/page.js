// What every part of the page shares: making elements, telling the user, and asking the server.
export const $ = (id) => document.getElementById(id);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const isTyping = (event) => event.target.matches("select, input:not([type=range], [type=checkbox])");

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A user's own words. They stay text, and keep their direction to themselves.
export const words = (text) => element("bdi", { textContent: text });

export function tell(text, isProblem = false) {
  Object.assign($("status"), { textContent: text, className: isProblem ? "problem" : "" });
}

export function address(path, query = {}) {
  return `${path}${location.search}&${new URLSearchParams(query)}`;
}

export async function request(path, { query, change } = {}) {
  const options = change && { method: "POST", body: JSON.stringify(change) };
  const response = await fetch(address(path, query), options).catch(() => {
    throw new Error(`The server has stopped. ${change ? "This was not saved, but all" : "All"} that was saved before is safe.`);
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { isStale: response.status === 409 });
  return response;
}

export const ask = async (path, options) => (await request(path, options)).json();

// Wraps an asynchronous task, so that its failure is told, and only its latest call may show a result.
export function latestOnly(task) {
  let latest = 0;
  return (...values) => {
    const turn = ++latest;
    return task(() => turn === latest, ...values).catch((error) => turn === latest && tell(error.message, true));
  };
}

export function markCurrent(item, isCurrent) {
  item.ariaCurrent = isCurrent ? "true" : null;
}
