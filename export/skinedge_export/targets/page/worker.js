// Keeps the whole app for use offline. The export puts VERSION and FILES above this line.
const PREFIX = `skinedge ${registration.scope} `;

addEventListener("install", (event) => {
  const requests = FILES.map((file) => new Request(file, { cache: "reload" }));
  event.waitUntil(caches.open(PREFIX + VERSION).then((cache) => cache.addAll(requests)));
});

// A new version takes over once the old one's pages are closed, so no page mixes two models.
addEventListener("activate", (event) => {
  const outdated = (name) => name.startsWith(PREFIX) && name !== PREFIX + VERSION;
  const cleared = caches.keys().then((names) => Promise.all(names.filter(outdated).map((n) => caches.delete(n))));
  event.waitUntil(cleared.then(() => clients.claim()));
});

addEventListener("fetch", (event) => {
  const kept = caches.match(event.request, { cacheName: PREFIX + VERSION, ignoreSearch: true });
  event.respondWith(kept.then((response) => response ?? fetch(event.request)));
});
