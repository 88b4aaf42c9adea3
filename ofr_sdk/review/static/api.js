// Requests to the server. Addresses are relative to the page's, which holds the token.

/** The server's response. Throws an Error with its explanation if it refuses. */
export async function request(path, query = {}, options = {}) {
  let response;
  try {
    response = await fetch(`${path}?${new URLSearchParams(query)}`, options);
  } catch {
    throw new Error("The server has stopped. Every decision that was saved is safe: " +
      "run ofr review again, and open the address that it prints.");
  }
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const get = async (path, query) => (await request(path, query)).json();

export async function post(path, body = {}, query = {}) {
  return (await request(path, query, { method: "POST", body: JSON.stringify(body) })).json();
}

/** A function like `load` that keeps its latest `room` results. Failures are not kept. */
export function cached(room, load) {
  const kept = new Map();
  return (...args) => {
    const key = JSON.stringify(args);
    const result = kept.get(key) ?? load(...args);
    kept.delete(key);
    kept.set(key, result);
    result.catch(() => kept.delete(key));
    for (const oldest of kept.keys()) {
      if (kept.size <= room) break;
      kept.delete(oldest);
    }
    return result;
  };
}
