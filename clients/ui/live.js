// Keeps the page up to date by fetching it again, sends its forms, and says so when either fails.
const REFRESH_MS = 2000;
const HIDDEN_REFRESH_MS = 15000; // a hidden tab still counts the open incidents in its title
const SLOW_MS = 3000;
const TIMEOUT_MS = 60000;
const TYPING_MS = 150;
const LOADING = "Waiting for an answer. What you see may be out of date.";
const DISCONNECTED = "“reverie ui” does not answer.";
const SIGNED_OUT = "“reverie ui” has been started again. Reload this page to sign in.";

const search = document.getElementById("search");
let timer;
let latest = 0;
let freshAt = new Date();

function say(id, text) {
  const box = document.getElementById(id);
  if (box.textContent !== text) box.textContent = text;
  box.hidden = !text;
}

// Changes only what differs, so that the reader keeps the selection, focus and scrolling in all the rest.
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return updateText(node, fresh.data);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "disabled" || node.getAttribute(name) === value) continue;
    value === null ? node.removeAttribute(name) : node.setAttribute(name, value);
  }
  const kind = (child) => `${child.nodeName}#${child.id ?? ""}`;
  const spare = new Map();
  for (const child of node.childNodes) {
    if (!spare.has(kind(child))) spare.set(kind(child), []);
    spare.get(kind(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(kind(child))?.shift(), child]);
  for (const child of [...spare.values()].flat()) child.remove();
  let next = node.firstChild;
  for (const [old, child] of pairs) {
    // An element that is moved loses its focus, so the white space before it gives way.
    while (old && next !== old && next?.nodeType === Node.TEXT_NODE && !next.data.trim()) {
      const blank = next;
      next = next.nextSibling;
      blank.remove();
    }
    if (old) update(old, child);
    if (old && old === next) next = next.nextSibling;
    else node.insertBefore(old ?? child, next);
  }
}

function updateText(node, text) {
  const old = node.data;
  const most = Math.min(old.length, text.length);
  let head = 0;
  let tail = 0;
  while (head < most && old[head] === text[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

// Gives the page that answers, or throws a sentence for the reader.
async function ask(address, method = "GET") {
  let response, text;
  try {
    response = await fetch(address, { method, signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch {
    throw DISCONNECTED;
  }
  if (response.status === 401) throw SIGNED_OUT;
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!page.getElementById("live")) throw `“reverie ui” failed with status ${response.status}. Its terminal says why.`;
  return { page, response };
}

function later(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(refresh, milliseconds);
}

async function refresh() {
  const number = ++latest;
  const slow = setTimeout(() => document.getElementById("notice").hidden && say("notice", LOADING), SLOW_MS);
  const { page, problem } = await ask(location.href).catch((problem) => ({ problem }));
  clearTimeout(slow);
  if (number !== latest) return;
  later(document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  if (problem) {
    document.title = "Disconnected · Reverie";
    return say("notice", `Disconnected since ${freshAt.toLocaleTimeString()}: ${problem}`);
  }
  say("notice", "");
  freshAt = new Date();
  document.title = page.title;
  const focused = document.activeElement;
  update(document.getElementById("live"), page.getElementById("live"));
  if (document.activeElement !== focused) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

// The reader stays on this page unless the change is made.
async function send(event) {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  const button = form.querySelector("button");
  button.disabled = true;
  say("failure", "");
  try {
    const { page, response } = await ask(form.action, "POST");
    if (!response.redirected) throw page.getElementById("problem").textContent;
    location.replace(response.url);
  } catch (problem) {
    say("failure", `${form.dataset.failure}: ${problem}`);
    button.disabled = false;
  }
}

function searchAgain() {
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(search.form))}`);
  ++latest;
  later(TYPING_MS);
}

search?.addEventListener("input", searchAgain);
document.addEventListener("submit", send);
document.addEventListener("visibilitychange", () => document.hidden || later(0));
later(REFRESH_MS);
if (search && search.value !== search.defaultValue) searchAgain(); // it was typed before this script came
localStorage.setItem("path", new URL(".", location).pathname); // for sign_in.js
