// The page's side of the service worker: whether the app is saved, and whether a newer one is ready.
import { release } from "./download.js";

// `onState` gets "saving", "saved", "unsaved" or "unsupported". `onUpdate` gets {model, apply}, or null.
// Returns a function that checks again.
export function keepOffline(onState, onUpdate) {
  const workers = navigator.serviceWorker;
  if (!workers) return async () => onState("unsupported");
  let registration, current, switching;
  const report = (state) => state !== current && onState((current = state));

  // A waiting worker first: it may take over, which a message to the active one would delay.
  function ask() {
    if (switching) return;
    (registration?.waiting ?? registration?.active)?.postMessage(release.version);
    if (!registration?.active) report(registration?.installing || registration?.waiting ? "saving" : "unsaved");
  }

  function follow() {
    registration.installing?.addEventListener("statechange", ask);
    ask();
  }

  function apply(worker, version) {
    if (worker.state !== "installed") return location.reload();
    switching = true;
    worker.onstatechange = () => location.reload();
    worker.postMessage(version);
  }

  let replaced = false; // By another tab's update.
  workers.oncontrollerchange = () => ((replaced = true), ask());
  workers.onmessage = ({ source, data: { version, model, state } }) => {
    const waiting = source.state === "installed";
    if (state !== "other") return waiting ? onUpdate(null) : report(state);
    if (waiting && !switching) registration.active?.postMessage(release.version);
    if (waiting || replaced) onUpdate({ model, apply: () => apply(source, version) });
    else report("unsaved");
  };

  // No event tells of an eviction.
  setInterval(async () => {
    if (current !== "saved" || document.hidden) return;
    if (await workers.getRegistration()) ask();
    else report("unsaved");
  }, 5000);

  return async () => {
    registration = await workers.register("worker.js").catch(() => workers.getRegistration()).catch(console.warn);
    if (!registration) return report("unsaved");
    registration.onupdatefound = follow;
    follow();
    if (!registration.installing) await registration.update().catch(() => {}); // Offline, or in mid-upload.
  };
}
