// Requests to the service. Each carries the page's CSRF token.

export class Refusal extends Error {
  constructor(status, text) {
    let detail = `the service answered ${status}`;
    try {
      detail = JSON.parse(text).detail ?? detail;
    } catch {
      // A proxy's error page.
    }
    super({ 0: "the service is not answering", 401: "you are signed out" }[status] ?? detail);
    this.status = status;
  }
}

const csrf = document.querySelector("meta[name=csrf]");

async function send(method, url, { body, headers, signal } = {}) {
  const options = { method, signal, headers: { "X-CSRF-Token": csrf.content, ...headers } };
  if (method === "GET") options.signal = AbortSignal.timeout(30_000);
  if (body instanceof Blob) {
    options.body = body;
    options.headers["Content-Type"] = "application/octet-stream";
  } else if (body !== undefined) {
    options.body = JSON.stringify(body);
    options.headers["Content-Type"] = "application/json";
  }
  let response, text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch {
    throw new Refusal(0, "");
  }
  document.getElementById("signed-out").hidden = response.status !== 401;
  if (!response.ok) throw new Refusal(response.status, text);
  return text;
}

/** Takes up a session begun in another tab. Nothing is done as another user without a word. */
async function followSession() {
  const session = JSON.parse(await send("GET", "/session"));
  const who = document.querySelector(".who");
  csrf.content = session.csrf;
  if (who.textContent === session.user) return;
  who.textContent = session.user;
  const detail = `another tab has signed in as ${session.user}: try again to go on as that user`;
  throw new Refusal(409, JSON.stringify({ detail }));
}

/** The answer's text. Throws a `Refusal`, whose status is 0 if there was no answer. */
export async function request(method, url, options) {
  const token = csrf.content;
  try {
    return await send(method, url, options);
  } catch (refusal) {
    if (refusal.status !== 403 || method === "GET") throw refusal;
    await followSession();
    if (csrf.content === token) throw refusal;
    return send(method, url, options);
  }
}

export const call = async (...parts) => JSON.parse((await request(...parts)) || "null");

/** Sends a file, and gives its SHA-256. Unlike `fetch`, this tells how far it has come. */
export async function sendFile(file, onProgress, signal) {
  await followSession();
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const transfer = new XMLHttpRequest();
    transfer.open("PUT", `/uploads?${new URLSearchParams({ name: file.name })}`);
    transfer.setRequestHeader("X-CSRF-Token", csrf.content);
    transfer.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
    transfer.onloadend = () => {
      if (transfer.status === 200) resolve(JSON.parse(transfer.responseText).sha256);
      else reject(new Refusal(transfer.status, transfer.responseText));
    };
    signal.addEventListener("abort", () => transfer.abort());
    transfer.send(file);
  });
}
