// Calls to the server. Only markup that the server drew, and so escaped, is ever set as HTML.

export const $ = (selector, within = document) => within.querySelector(selector);
export const access = { key: "" };

export async function request(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if (access.key) headers.Authorization = `Bearer ${access.key}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  if (!response.ok) throw Object.assign(new Error((await response.json()).error), { status: response.status });
  return response;
}

export const ask = async (...call) => (await request(...call)).json();

// Each call of the result abandons the one before it, so that a slow answer never replaces a newer one.
export function latest(work) {
  let running;
  return async (...values) => {
    running?.abort();
    const { signal } = (running = new AbortController());
    try {
      await work(signal, ...values);
      if (!signal.aborted) $("#problem").textContent = "";
    } catch (error) {
      if (!signal.aborted) $("#problem").textContent = error.message;
    }
  };
}

export function fill(select, names) {
  select.append(...names.map((name) => new Option(name, name)));
}

export function showUnknown(element, words) {
  const isolated = words.slice(0, 12).map((word) => `\u2068${word}\u2069`);
  element.textContent = words.length ? `Not in the vocabulary: ${isolated.join(", ")}` : "";
}
