// The answers of label.html. They stay in the browser's storage until they are downloaded.
// Each has a key of its own, so two tabs cannot overwrite each other's, and each round has its own keys.
const page = JSON.parse(byId("content").textContent);
const ofJob = `shiftproof-labels:${page.job}:`;
const ofRound = `${ofJob}${page.round}:`;
const images = page.images.map((image, id) => ({ ...image, id }));
const kept = new Map(); // From a key of the storage to {cells, turn, downloaded}.
let remembers = true;
let labeller;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    remembers = false;
  }
}

function recall() {
  withStorage((storage) => {
    const keys = Object.keys(storage).filter((key) => key.startsWith(ofJob));
    if (remembers) kept.clear();
    for (const key of keys) kept.set(key, JSON.parse(storage.getItem(key)));
  });
}

function keep(key, answer) {
  if (answer) kept.set(key, answer);
  else kept.delete(key);
  withStorage((storage) => (answer ? storage.setItem(key, JSON.stringify(answer)) : storage.removeItem(key)));
}

const ownKeys = () => images.map(({ id }) => ofRound + id).filter((key) => kept.has(key));
const strayKeys = () => [...kept.keys()].filter((key) => !key.startsWith(ofRound) && !kept.get(key).downloaded);
const isDue = () => ownKeys().some((key) => !kept.get(key).downloaded);

const store = {
  done: page.done,
  get answers() {
    const given = images.map((image) => ({ image, ...kept.get(ofRound + image.id) })).filter(({ cells }) => cells);
    given.sort((a, b) => a.turn - b.turn);
    return new Map(given.map(({ image, cells }) => [image.id, { image, label: cells[1] }]));
  },
  next: () => images.find(({ id }) => !kept.has(ofRound + id)),
  async set({ id, name, purpose, fingerprint }, label) {
    const turn = Math.max(0, ...[...kept.values()].map((answer) => answer.turn)) + 1;
    keep(ofRound + id, label === null ? null : { cells: [name, label, purpose, fingerprint], turn });
    // The last download has an answer that no longer stands.
    if (label === null) for (const key of ownKeys()) keep(key, { ...kept.get(key), downloaded: false });
    byId("downloaded").hidden = true;
    showSaving();
    return true;
  },
  ending: () => [
    images.length ? "That was the last image" : "Nothing is left to label",
    (isDue() ? "Save your labels now. " : "") +
      (page.later ? `The next run writes a page for more of the other ${counted(page.later, "image")}.` : ""),
  ],
};

function cell(text) {
  const marked = /^\s*[=+\-@]/.test(text) ? `'${text}` : text; // A spreadsheet would run it.
  return /[",;\t\r\n]/.test(marked) ? `"${marked.replaceAll('"', '""')}"` : marked;
}

// The browser would change a name that is taken, and the page would then name the older file.
function newFileName() {
  let number = Date.now();
  withStorage((storage) => {
    storage.setItem("shiftproof-saves", Number(storage.getItem("shiftproof-saves")) + 1);
    number = Number(storage.getItem("shiftproof-saves"));
  });
  return number === 1 ? "my-labels.csv" : `my-labels-${number}.csv`;
}

function download(keys) {
  if (!keys.length) return;
  const rows = [["path", "label", "purpose", "fingerprint"], ...keys.map((key) => kept.get(key).cells)];
  const lines = rows.map((row) => `${row.map(cell).join(",")}\r\n`);
  const file = newFileName();
  element("a", { href: URL.createObjectURL(new Blob(lines, { type: "text/csv" })), download: file }).click();
  for (const key of keys) keep(key, { ...kept.get(key), downloaded: true });
  // A page cannot know whether the browser wrote the file.
  byId("downloaded").replaceChildren(
    `Look in your downloads for the file with ${counted(keys.length, "answer")}. Send it back, or run shiftproof again with `,
    element("code", {}, `--labels ${file}`),
  );
  byId("downloaded").hidden = false;
  showSaving();
  labeller.show();
}

function showSaving() {
  byId("save").disabled = !ownKeys().length;
  byId("save").classList.toggle("primary", isDue());
  byId("forgetful").hidden = remembers;
  byId("stray").hidden = !strayKeys().length;
  byId("stray-count").textContent = counted(strayKeys().length, "answer");
}

function start() {
  recall();
  labeller = new Labeller(store, { s: () => download(ownKeys()) });
  labeller.offer(page.classes, page.others);
  labeller.show(store.next() ? "Answer in order, and stop whenever you like." : "");
  showSaving();
  byId("save").onclick = () => {
    byId("save").blur();
    download(ownKeys());
  };
  byId("save-stray").onclick = () => download(strayKeys());
  addEventListener("storage", () => {
    recall();
    showSaving();
    labeller.show("");
  });
  addEventListener("beforeunload", (event) => !remembers && isDue() && event.preventDefault());
}

// Chromium silently gives a page a storage that keeps nothing, if the page asks for it before the
// browser has registered the page. Any answer from the browser shows that it has.
Promise.allSettled([navigator.permissions?.query({ name: "notifications" })]).then(start);
