// Gets this version's files, from the store that worker.js serves or from the host, and checks each one.
export const release = JSON.parse(document.getElementById("release").textContent);
export const relaxed = WebAssembly.validate(Uint8Array.from(release.relaxedSimdProbe));
const STALL_MS = 30_000;

// Trying again in the same page may help with this error. Any other needs a new page.
export class ConnectionError extends Error {}

async function intact(blob, { integrity }) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()));
  return integrity === `sha256-${btoa(String.fromCharCode(...digest))}`;
}

async function fetched(file, onBytes) {
  const stall = new AbortController(), chunks = [];
  const watch = () => setTimeout(() => stall.abort(), STALL_MS);
  let response, timer = isSecureContext ? watch() : undefined;
  try {
    response = await fetch(file.url, {
      cache: "reload",
      headers: { "X-Download": "1" }, // Passes by the service worker.
      signal: stall.signal,
      // Plain HTTP has no crypto.subtle. The browser's own check holds a file back until it is whole.
      integrity: isSecureContext ? "" : file.integrity,
    });
    for (let reader = response.body.getReader(), read; !(read = await reader.read()).done; ) {
      clearTimeout(timer);
      timer = watch();
      chunks.push(read.value);
      onBytes(read.value.length);
    }
  } catch {
    throw new ConnectionError("The download stopped. Check the connection.");
  } finally {
    clearTimeout(timer);
  }
  const blob = new Blob(chunks, { type: response.headers.get("Content-Type") ?? "" });
  if (!response.ok) throw new Error(`The site could not send ${file.url} (error ${response.status}).`);
  if (isSecureContext && !(await intact(blob, file))) {
    throw new Error(`The site's ${file.url} is not the expected file. The site may be in the middle of an update.`);
  }
  return blob;
}

// A Map from file name to Blob. What arrived whole is kept, so another try resumes.
export async function download(onProgress) {
  const files = release.files.filter((file) => (file.relaxed ?? relaxed) === relaxed), blobs = new Map();
  const total = files.reduce((sum, file) => sum + file.bytes, 0);
  // The app also runs where nothing can be stored, as in a private window or on a full disk.
  const cache = await self.caches?.open(`skinedge ${new URL(".", location)} files`).catch(console.warn);
  let done = 0;
  await Promise.all(files.map(async (file) => {
    const blob = await cache?.match(file.key).then((response) => response?.blob()).catch(console.warn);
    if (!blob || !(await intact(blob, file))) return;
    blobs.set(file.name, blob);
    done += file.bytes;
  }));
  for (const file of files.filter(({ name }) => !blobs.has(name))) {
    blobs.set(file.name, await fetched(file, (bytes) => onProgress(Math.min((done += bytes), total), total)));
    await cache?.put(file.key, new Response(blobs.get(file.name))).catch(console.warn);
  }
  return blobs;
}
