// Keeps a draft in this tab, under its page's address, through Back, a reload and signing in.

const KEY = `draft ${location.pathname}?${new URLSearchParams(location.search)}`;

export const keep = (draft) => sessionStorage.setItem(KEY, JSON.stringify(draft));
export const discard = () => sessionStorage.removeItem(KEY);

/** A draft that has been submitted is there to go back to, but a new visit starts afresh. */
export function recall() {
  const draft = JSON.parse(sessionStorage.getItem(KEY));
  if (!draft?.submitted || history.state?.visited) return draft;
  discard();
  return null;
}

addEventListener("pageshow", () => history.replaceState({ visited: true }, ""));
