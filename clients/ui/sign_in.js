// Goes straight on if this browser has signed in. Its cookie is sent only under the run's own path, which
// the pages keep in local storage: unlike a cookie, that is hidden from the other ports of this host.
async function goOn() {
  const wanted = document.querySelector("form").dataset.wanted;
  const here = new URL(".", location).pathname;
  for (const path of new Set([here, localStorage.getItem("path") ?? here])) {
    const isRunPath = /^\/[\w-]+\/$/.test(path);
    if (isRunPath && (await fetch(`${path}live.js`, { method: "HEAD" })).ok) {
      return location.replace(path + wanted);
    }
  }
  throw new Error("not signed in");
}

const main = document.querySelector("main");
main.hidden = true;
goOn().catch(() => {
  main.hidden = false;
  document.querySelector("input").focus();
});
