// Keeps the page up to date by fetching it again, and says so when that fails or is slow.
const REFRESH_MS = 2000;
const SLOW_MS = 1500;
const TIMEOUT_MS = 60000;
const TYPING_MS = 150;
const LOADING = "Loading… A large substrate takes a few seconds.";
const DISCONNECTED = "Disconnected. Start “reverie ui” again, and open the address that it prints.";

const notice = document.getElementById("notice");
const search = document.getElementById("search");
let timer;
let latest = 0;
let shown = null;

function say(text) {
  notice.textContent = text;
  notice.hidden = !text;
}

function later(milliseconds, asked) {
  clearTimeout(timer);
  timer = setTimeout(() => refresh(asked), milliseconds);
}

async function refresh(asked) {
  // Replacing the page would take away what its reader has selected.
  if (!asked && (document.hidden || !getSelection().isCollapsed)) return later(REFRESH_MS);
  const number = ++latest;
  const slow = setTimeout(() => say(LOADING), SLOW_MS);
  let fresh = null;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  } catch {
    // It is told below, like an answer from another run, which has no live part.
  }
  clearTimeout(slow);
  if (number !== latest) return;
  say(fresh ? "" : DISCONNECTED);
  if (fresh && fresh.innerHTML !== shown) {
    shown = fresh.innerHTML;
    document.getElementById("live").replaceWith(fresh);
  }
  later(REFRESH_MS);
}

function searchAgain() {
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(search.form))}`);
  ++latest;
  later(TYPING_MS, true);
}

search?.addEventListener("input", searchAgain);
addEventListener("beforeunload", () => setTimeout(() => say(LOADING), SLOW_MS));
shown = document.getElementById("live").innerHTML;
later(REFRESH_MS);
if (search && search.value !== search.defaultValue) searchAgain(); // it was typed before this script came
