"use strict";
const byId = (id) => document.getElementById(id);
const page = JSON.parse(byId("content").textContent);
const search = byId("search");
const DIGITS = "1234567890";
const GOALS = [20, 50, 100, 200];
const FILE = "my-labels.csv";

// Answers, by the id of their image. Each has a key of its own in the browser's storage, so two
// tabs cannot overwrite each other's.

const prefix = `shiftproof:${page.job}:`;
const answers = new Map();
const names = new Set([...page.classes, ...page.others].map((choice) => choice.name));
const onPage = new Set(page.images.map((image) => image.id));
let remembers = true;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    remembers = false;
  }
}

function recall() {
  withStorage((storage) => {
    const keys = Object.keys(storage).filter((key) => key.startsWith(prefix));
    if (remembers) answers.clear();
    for (const key of keys) {
      const answer = JSON.parse(storage.getItem(key));
      const id = key.slice(prefix.length);
      // Once saved and no longer asked for, it is left out: it may have been corrected since.
      if (names.has(answer.label) && (onPage.has(id) || !answer.saved)) answers.set(id, answer);
    }
  });
}

function remember(id, answer) {
  answers.set(id, answer);
  withStorage((storage) => storage.setItem(prefix + id, JSON.stringify(answer)));
}

const current = () => page.images.find((image) => !answers.has(image.id));
const answeredHere = () => page.images.filter(({ id }) => answers.has(id)).length;
const inTurn = () => [...answers].sort(([, a], [, b]) => a.turn - b.turn);
const latest = () => inTurn().filter(([id]) => onPage.has(id)).pop();
const unsaved = () => [...answers.values()].some((answer) => !answer.saved);

function give(label) {
  const image = current();
  if (!image) return;
  const turn = Math.max(0, ...[...answers.values()].map((answer) => answer.turn)) + 1;
  remember(image.id, { path: image.path, label, turn, saved: false });
  search.value = "";
  filter();
  const isEnough = page.done + answeredHere() === GOALS[0];
  show(isEnough ? "That is enough for a first result. Save, or go on." : `Last: ${label}`);
}

function undo() {
  const [id, answer] = latest() ?? [];
  if (!id) return;
  answers.delete(id);
  withStorage((storage) => storage.removeItem(prefix + id));
  show(`Took back: ${answer.label}`);
}

function cell(text) {
  const marked = /^\s*[=+\-@]/.test(text) ? `'${text}` : text; // A spreadsheet would run it.
  return /[",;\t\r\n]/.test(marked) ? `"${marked.replaceAll('"', '""')}"` : marked;
}

function save() {
  if (!answers.size) return;
  const rows = inTurn().map(([, { path, label }]) => [path, label.replace(/[\r\n]+/g, " ")]);
  const lines = [["path", "label"], ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  link.download = FILE;
  link.click();
  for (const [id, answer] of answers) remember(id, { ...answer, saved: true });
  show(`Saved. Now run shiftproof again, with --labels ${FILE}`);
}

// What is shown. Names only ever become text nodes.

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function show(note) {
  const image = current();
  const here = answeredHere();
  const total = page.done + here;
  const most = page.done + page.images.length;
  const goal = Math.min(GOALS.find((count) => count > total) ?? most, most);
  byId("progress").textContent = counted(total, "label") + (image ? ` · next goal ${goal}` : "");
  byId("bar").style.width = `${goal ? (100 * total) / goal : 100}%`;
  byId("picture").hidden = !image;
  byId("end").hidden = Boolean(image);
  if (image) byId("picture").src = image.uri;
  else showEnd();
  byId("last").textContent = note;
  byId("undo").disabled = !here;
  byId("save").disabled = !answers.size;
  byId("save").classList.toggle("due", unsaved());
  byId("forgetful").hidden = remembers;
  for (const { button } of [...classes, ...others]) button.disabled = !image;
}

function showEnd() {
  const [title, text] = byId("end").children;
  title.textContent = page.images.length ? "That was the last image" : "Nothing is left to label";
  text.textContent = [
    unsaved() ? "Save your labels now." : "",
    page.later ? `The next run writes a page for more of the other ${counted(page.later, "image")}.` : "",
  ].join(" ");
}

function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function choice(parent, { name, key = "", examples = [] }) {
  const button = element(parent, "button", { type: "button" });
  const hint = element(button, "kbd", { textContent: key.toUpperCase() });
  hint.setAttribute("aria-hidden", "true");
  const title = element(button, "span", { className: "name" });
  for (const word of name.match(/[^_]*_+|[^_]+/g) ?? []) {
    title.append(word);
    element(title, "wbr");
  }
  const strip = element(button, "span", { className: "examples" });
  for (const src of examples) element(strip, "img", { alt: "", loading: "lazy", src });
  button.addEventListener("click", (event) => {
    if (event.detail) button.blur(); // Else Enter or Space would give this answer again.
    give(name);
  });
  return { name, key, button, hint, plain: plain(name) };
}

const plain = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

const classes = page.classes.map((each) => choice(byId("classes"), each));
const others = page.others.map((each) => choice(byId("others"), each));
// With many classes, typing searches. With few, each class has a digit.
const searches = classes.length > DIGITS.length;
let matches = classes;
let chosen = 0;

function filter() {
  const query = plain(search.value);
  const words = query.split(" ");
  const rank = (each) => (each.plain === query ? 0 : each.plain.startsWith(query) ? 1 : 2);
  matches = classes
    .filter((each) => words.every((word) => each.plain.includes(word)))
    .sort((a, b) => rank(a) - rank(b));
  if (searches) byId("classes").replaceChildren(...matches.map((each) => each.button));
  byId("no-match").hidden = matches.length > 0;
  choose(search.value ? 0 : -1);
}

function choose(index) {
  chosen = index;
  for (const each of classes) each.button.classList.toggle("first", each === matches[chosen]);
  matches[chosen]?.button.scrollIntoView({ block: "nearest" });
}

// Keys

const actions = new Map([
  ["u", undo],
  ["s", save],
  ...others.map(({ key, name }) => [key, () => give(name)]),
]);

function assignDigits() {
  // The key 3 must not give the class "2".
  const own = classes.every(({ name }) => name.length === 1 && DIGITS.includes(name));
  classes.forEach(({ name, hint }, index) => {
    hint.textContent = own ? name : DIGITS[index];
    actions.set(hint.textContent, () => give(name));
  });
}

function searchKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) return () => choose(Math.min(Math.max(chosen + step, 0), matches.length - 1));
  if (event.key === "Enter" && event.target.tagName !== "BUTTON" && matches[chosen]) {
    return () => give(matches[chosen].name);
  }
  if (event.key.length === 1 && event.key !== " ") search.focus();
}

function actionOf(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) return { s: save, z: search.value ? null : undo }[key];
  if (searches) {
    // Letters are for the search, so the commands take Alt. On a Mac, that changes `key`.
    const letter = /^[a-z]$/.test(key) ? key : event.code.replace("Key", "").toLowerCase();
    return event.altKey ? actions.get(letter) : searchKey(event);
  }
  if (event.altKey) return null;
  // Some keyboards have other signs on the keys of the digits.
  return key === "backspace" ? undo : actions.get(key) ?? actions.get(event.code.replace("Digit", ""));
}

document.addEventListener("keydown", (event) => {
  const action = event.isComposing ? null : actionOf(event);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not label images that nobody saw.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});

if (searches) {
  search.hidden = false;
  if (matchMedia("(hover: hover)").matches) search.placeholder = "Type a class's name, then Enter";
  for (const hint of document.querySelectorAll("kbd:not(:empty)")) hint.prepend("Alt+");
} else {
  assignDigits();
  byId("classes").classList.add("few");
  byId("classes").style.setProperty("--rows", classes.length);
}
byId("classes").classList.toggle("dense", classes.length > 4);
search.addEventListener("input", filter);
byId("undo").addEventListener("click", undo);
byId("save").addEventListener("click", save);
// The event does not bubble, so it is caught on its way down.
document.addEventListener("load", ({ target }) => {
  const side = Math.max(target.naturalWidth, target.naturalHeight);
  target.classList?.toggle("crisp", side <= page.crispSide);
}, true);
addEventListener("storage", () => {
  recall();
  show("");
});
addEventListener("beforeunload", (event) => {
  if (!remembers && unsaved()) event.preventDefault();
});

recall();
filter();
show(current() ? "Answer in order, and stop whenever you like." : "");
