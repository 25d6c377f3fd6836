// Keeps the page current by fetching it again, every `data-refresh` seconds while it is in view.
// No state is kept between fetches, so after an outage the first answer puts everything right.

import { request } from "./api.js";
import { patch } from "./patch.js";

const RETRY_SECONDS = 2;
const HOLD_SECONDS = 10;
const main = document.getElementById("main");
const offline = document.getElementById("offline");
// What a patch of the page's middle cannot change: the release, and who is signed in.
const identity = (page) =>
  page.querySelector("link[rel=icon]")?.getAttribute("href") + page.querySelector(".who")?.textContent;
let timer;
let latest = 0;

// Until the next refresh is asked for, but not for ever. An answer that is on its way is dropped.
export function holdRefresh() {
  clearTimeout(timer);
  latest++;
  timer = setTimeout(refresh, 1000 * HOLD_SECONDS);
}

export async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const answer = await request("GET", location.href).catch((refusal) => refusal);
  if (turn !== latest) return;
  // Signed out, or the thing is gone: the server's own page says which.
  if ([401, 403, 404].includes(answer.status)) return location.reload();
  offline.hidden = typeof answer === "string";
  if (offline.hidden) show(new DOMParser().parseFromString(answer, "text/html"));
  schedule();
}

function show(page) {
  if (identity(page) !== identity(document)) return location.reload();
  patch(document.querySelector("meta[name=csrf]"), page.querySelector("meta[name=csrf]"));
  patch(main, page.getElementById("main"));
  document.dispatchEvent(new Event("refreshed"));
}

function schedule() {
  const seconds = offline.hidden ? Number(main.dataset.refresh) : RETRY_SECONDS;
  if (seconds && !document.hidden) timer = setTimeout(refresh, 1000 * seconds);
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && main.dataset.refresh) refresh();
});
addEventListener("pageshow", ({ persisted }) => persisted && main.dataset.refresh && refresh());
schedule();
