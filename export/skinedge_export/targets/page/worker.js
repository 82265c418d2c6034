// Serves one version of the app offline. The export puts RELEASE above this line.
// Files are stored under their hashes, so two versions never mix, and an update fetches only what changed.
const PREFIX = `skinedge ${registration.scope} `, STORE = `${PREFIX}files`;
const relaxed = WebAssembly.validate(Uint8Array.from(RELEASE.relaxedSimdProbe));
const FILES = RELEASE.files.filter((file) => (file.relaxed ?? relaxed) === relaxed);
const address = (url) => new URL(url, location).href;
const find = (url) => FILES.find((file) => address(file.url) === url);
const INDEX = find(address("index.html"));

async function missing() {
  const kept = (await (await caches.open(STORE)).keys()).map((request) => request.url);
  return FILES.filter((file) => !kept.includes(address(file.key)));
}

// Fails unless every file has its hash, and a worker that fails to install never takes over.
async function fill() {
  for (const { url, key, integrity } of await missing()) {
    const response = await fetch(url, { integrity, cache: "reload" });
    // A new response, because a browser will not show a page from one that was redirected.
    await (await caches.open(STORE)).put(key, new Response(await response.blob()));
  }
}

async function prune() {
  for (const name of await caches.keys()) if (name.startsWith(PREFIX) && name !== STORE) await caches.delete(name);
  const cache = await caches.open(STORE);
  for (const request of await cache.keys()) {
    const wanted = FILES.some((file) => address(file.key) === request.url);
    if (!wanted && !registration.installing && !registration.waiting) await cache.delete(request);
  }
}

// If the page itself was evicted, it comes from the host and may be newer, so its files must too.
async function stored(file) {
  const cache = await caches.open(STORE);
  return (await cache.match(INDEX.key)) && cache.match(file.key);
}

let refill;

// A page sends the version that it wants to run.
async function answer({ data: wanted, source: page }) {
  const report = (state) => page.postMessage({ version: RELEASE.version, model: RELEASE.model, state });
  if (wanted !== RELEASE.version) return report("other");
  skipWaiting();
  if ((await missing()).length) {
    report("unsaved");
    await (refill ??= fill().catch(console.warn).finally(() => (refill = null)));
  }
  if (!(await missing()).length) report("saved");
}

addEventListener("install", (event) => event.waitUntil(fill()));
addEventListener("activate", (event) => event.waitUntil(prune().then(() => clients.claim())));
addEventListener("message", (event) => event.waitUntil(answer(event)));
addEventListener("fetch", (event) => {
  const { request } = event, url = request.url.split(/[?#]/)[0];
  const file = url === registration.scope ? INDEX : find(url);
  if (!file || request.headers.has("X-Download")) return;
  event.respondWith(stored(file).catch(console.warn).then((response) => response ?? fetch(request)));
});
