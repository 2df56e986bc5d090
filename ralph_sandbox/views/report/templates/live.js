// Keeps a served page up to date, and sends its forms. Nodes are matched by id and only what differs is changed,
// so open folds, typed text, the selection and the reader's place all stay.
const POLL_MS = 1500, STALE_MS = 6000, TIMEOUT_MS = 20000, ASK_MS = 5000, FEED_STEP = 200;
const PORT = document.currentScript.dataset.port;
const TOKEN = location.pathname.split("/")[1];
const byId = (id) => document.getElementById(id);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const hex = (bytes) => [...new Uint8Array(bytes)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
let version = "", heardAt = Date.now(), trouble = "";

// Once `watch --web` has stopped, anyone may take its port. So the server proves that it knows the token before it is sent.
async function request(url, options = {}) {
  const signal = AbortSignal.timeout(options.method ? 10 * TIMEOUT_MS : TIMEOUT_MS);
  const bytes = (text) => new TextEncoder().encode(text), nonce = crypto.randomUUID();
  const key = await crypto.subtle.importKey("raw", bytes(TOKEN), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const proof = await (await fetch(`/proof?${nonce}`, { signal })).text();
  if (proof !== hex(await crypto.subtle.sign("HMAC", key, bytes(`${PORT} ${nonce}`)))) {
    throw new RangeError("Another server has this port now. Open the address that watch --web printed.");
  }
  const reply = await fetch(url, { ...options, signal, referrerPolicy: "same-origin" });
  if (!reply.ok && reply.status !== 304) throw new RangeError(await reply.text());
  return reply;
}

function update(old, fresh) {
  if (old.id === "feed" || old.id === "heard" || old.classList?.contains("asking") || old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.data = fresh.data);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const named = new Map(), unnamed = {};
  for (const child of old.childNodes) {
    if (child.id) named.set(child.id, child);
    else (unnamed[child.nodeName] ??= []).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [child.id ? named.get(child.id) : unnamed[child.nodeName]?.shift(), child]);
  const kept = new Set(pairs.map(([had]) => had));
  [...old.childNodes].filter((child) => !kept.has(child)).forEach((child) => child.remove());
  let next = old.firstChild;
  for (const [had, child] of pairs) {
    // Text gives way, since moving an element would reset its scrolling and its focus.
    while (had?.nodeType === Node.ELEMENT_NODE && next !== had && next?.nodeType === Node.TEXT_NODE) next = next.nextSibling;
    if (had && had === next) next = next.nextSibling;
    else old.insertBefore(had ?? child, next);
    if (had) update(had, child);
  }
}

// Scrolls by as much as `change` moved the element that the reader is on.
function keepingPlace(change) {
  const anchor = scrollY > 0 && document.elementFromPoint(innerWidth / 2, innerHeight / 3)?.closest("main [id]:not(#feed *)");
  const before = anchor && anchor.getBoundingClientRect().top;
  change();
  if (anchor && anchor.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - before);
}

async function feedRows(from, to) {
  return [...parse(await (await request(`feed?from=${Math.max(from, 0)}&to=${to}`)).text()).body.children];
}

// The rows of the feed that this page lacks. One that was hidden for long has missed some.
async function newRows(page) {
  const rows = [...(page.getElementById("feed")?.children ?? [])];
  const next = Number(byId("feed")?.lastElementChild?.dataset.n ?? -1) + 1, first = Number(rows[0]?.dataset.n ?? 0);
  return [...(first > next ? await feedRows(next, first) : []), ...rows.filter((row) => row.dataset.n >= next)];
}

async function refresh() {
  const reply = await request(location.pathname, { headers: { "If-None-Match": version } });
  if (reply.status === 304) return;
  const page = parse(await reply.text()), rows = await newRows(page), feed = byId("feed");
  const following = feed && feed.scrollTop + feed.clientHeight >= feed.scrollHeight - 8;
  keepingPlace(() => {
    update(document.querySelector("main"), page.querySelector("main"));
    feed?.append(...rows.filter((row) => !byId(row.id)));
  });
  if (following) feed.scrollTop = feed.scrollHeight;
  document.title = page.title;
  version = reply.headers.get("ETag");
}

let loadingEarlier = false;
async function scrollBack() {
  const feed = byId("feed"), first = Number(feed.firstElementChild?.dataset.n ?? 0);
  if (loadingEarlier || first === 0 || feed.scrollTop > 200) return;
  loadingEarlier = true;
  const rows = await feedRows(first - FEED_STEP, first).catch(() => []), fromEnd = feed.scrollHeight - feed.scrollTop;
  feed.prepend(...rows);
  feed.scrollTop = feed.scrollHeight - fromEnd;
  loadingEarlier = false;
}

function showHeard() {
  const silence = Date.now() - heardAt, when = new Date(heardAt).toLocaleString(), stale = trouble || silence > STALE_MS;
  byId("heard").textContent = stale ? "not live" : `live, heard at ${new Date(heardAt).toLocaleTimeString()}`;
  byId("offline").hidden = !stale;
  byId("offline").textContent = `Last heard from the run at ${when}. ${trouble || "watch --web does not answer."} This page keeps trying.`;
}

const reason = (error) => (error instanceof RangeError ? error.message.trim() : "watch --web does not answer.");

async function poll() {
  if (!document.hidden) {
    await refresh().then(() => ([heardAt, trouble] = [Date.now(), ""]), (error) => (trouble = reason(error)));
    showHeard();
  }
  setTimeout(poll, POLL_MS);
}

let replyTimer;
function showReply(text, failed) {
  Object.assign(byId("reply"), { textContent: text, hidden: false, className: failed ? "bad" : "" });
  clearTimeout(replyTimer);
  replyTimer = setTimeout(() => (byId("reply").hidden = true), failed ? 3 * ASK_MS : ASK_MS);
}

// Asks by changing the button, since an editor's pane may not show a dialog.
function confirmed(button) {
  if (!button.dataset.ask || button.classList.contains("asking")) return true;
  const text = button.textContent;
  Object.assign(button, { className: "asking", textContent: `${button.dataset.ask} Press again.` });
  setTimeout(() => Object.assign(button, { className: "", textContent: text }), ASK_MS);
  return false;
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, button = event.submitter;
  if (!confirmed(button)) return;
  const body = JSON.stringify({ ...Object.fromEntries(new FormData(form)), action: button.value });
  showReply("Sending...");
  try {
    const reply = await request("control", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    showReply(await reply.text());
    form.reset();
  } catch (error) {
    showReply(reason(error), true);
  }
});

if (byId("feed")) {
  byId("feed").scrollTop = byId("feed").scrollHeight;
  byId("feed").addEventListener("scroll", scrollBack);
}
setInterval(showHeard, 1000);
setTimeout(poll, POLL_MS);
showHeard();
