// The server holds the state. Every tab shows the newest one that it has heard of.
const STOPPED =
  "The app has stopped. Every answer that you saw it take is on disk. Start it again, and open its new address.";
const listeners = [];
let state = { version: -1 };
let complaint = "";

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
const percent = (share) => `${Math.round(100 * share)}%`;
const withSources = (image) => ({ ...image, src: `pictures/${image.id}`, small: `pictures/${image.id}?small` });

function complain(text) {
  complaint = text;
  byId("problem").textContent = [state.problem, complaint].filter(Boolean).join(" ");
  byId("problem").hidden = !byId("problem").textContent;
}

// Throws an error whose message is for the user. A `body` makes it a POST.
async function request(path, body) {
  const sent = body && { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) };
  const response = await fetch(path, sent).catch(() => null);
  if (!response || response.status === 403) throw new Error(STOPPED);
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
}

function take(news) {
  if (!news || news.version <= state.version) return;
  const before = state;
  state = news;
  const changed = (key) => JSON.stringify(before[key]) !== JSON.stringify(state[key]);
  for (const listener of listeners) listener(changed);
  complain(complaint);
}

// Whether the server has made the change. If not, `tell` gets the reason.
async function change(path, body, tell = complain) {
  try {
    take(await request(path, body));
    tell("");
    return true;
  } catch (error) {
    tell(error.message);
    return false;
  }
}

async function follow() {
  for (;;) {
    try {
      // A browser has only a few connections to one server, so a tab in the background gives up its own.
      if (document.hidden && state.version >= 0) await pause(200);
      else take(await request(`state?after=${state.version}`));
      if (complaint === STOPPED && !document.hidden) complain("");
    } catch (error) {
      complain(error.message);
      await pause(2000);
    }
  }
}
