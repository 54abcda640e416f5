// Fetches the page again in place. Unlike a reload, that keeps what is being typed or copied, and says when edgeban is gone.
const interval = 5000;

async function refresh() {
  const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(3 * interval) });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const selection = getSelection();
  for (const id of ["stamp", "state"]) {
    const old = document.getElementById(id);
    const isBeingCopied = !selection.isCollapsed && old.contains(selection.anchorNode);
    if (isBeingCopied) keepSelected(old, fresh.getElementById(id), selection);
    else old.replaceWith(fresh.getElementById(id));
  }
  document.title = fresh.title;
}

// Only the section with the selection stays as it was.
function keepSelected(old, fresh, selection) {
  for (const section of [...old.children]) {
    const twin = fresh.querySelector("#" + section.id);
    if (twin && !selection.containsNode(section, true)) section.replaceWith(twin);
  }
}

async function keepRefreshing() {
  const isFresh = await refresh().then(() => true, () => false);
  document.getElementById("stale").hidden = isFresh;
  document.body.classList.toggle("stale", !isFresh);
  setTimeout(keepRefreshing, interval);
}

setTimeout(keepRefreshing, interval);
