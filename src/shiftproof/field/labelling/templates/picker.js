// The classes as buttons. With few, each has a digit. With many, typing searches.
const DIGITS = "1234567890";
const MOST_RECENT = 6;
const plain = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/['’]/g, "").replace(/[\s_-]+/g, " ").trim();

class Picker {
  #classes = [];
  #others = [];
  #matches = [];
  #recent = [];
  #chosen = -1;

  // `pick` gets the name, and whether a finger or the mouse chose it.
  constructor(root, pick) {
    Object.assign(this, { root, pick, search: root.querySelector("input") });
    this.search.oninput = () => this.#filter();
    // The search keeps the focus, so a phone's keyboard stays open, and no button takes it.
    root.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
  }

  offer(classes, others) {
    this.searches = classes.length > DIGITS.length;
    // The key 3 must not give the class "2".
    const own = classes.every(({ name }) => name.length === 1 && DIGITS.includes(name));
    const keyOf = (name, at) => (this.searches ? "" : own ? name : DIGITS[at]);
    this.#classes = classes.map((each, at) => this.#choice({ ...each, key: keyOf(each.name, at) }));
    this.#others = others.map((each) => this.#choice(each));
    this.search.hidden = !this.searches;
    this.root.classList.toggle("many", this.searches);
    this.root.classList.toggle("dense", classes.length > 4);
    this.root.style.setProperty("--rows", classes.length);
    this.root.querySelector(".others").replaceChildren(...this.#others.map(({ row }) => row));
    this.#filter();
  }

  // Ready for another image. `given` are the answers so far, and `current` is this image's.
  reset(given, current) {
    this.#recent = [...new Set([...given].reverse())].slice(0, MOST_RECENT);
    for (const { name, row } of [...this.#classes, ...this.#others]) row.classList.toggle("given", name === current);
    this.search.value = "";
    this.#filter();
  }

  // `commands` are the page's other keys.
  actionOf(event, commands = {}) {
    if (event.ctrlKey || event.metaKey) return null;
    if (this.searches && !event.altKey) return this.#searchKey(event);
    if (event.altKey && !this.searches) return null;
    // Alt on a Mac changes `key`, and some keyboards have other signs on the digits.
    const typed = event.key.toLowerCase();
    const key = /^[a-z0-9]$/.test(typed) ? typed : event.code.replace(/^(Key|Digit)/, "").toLowerCase();
    const choice = [...this.#classes, ...this.#others].find((each) => each.key && each.key === key);
    return choice ? () => this.pick(choice.name, false) : commands[key];
  }

  #searchKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) return () => this.#choose(Math.min(Math.max(this.#chosen + step, 0), this.#matches.length - 1));
    const match = this.#matches[this.#chosen];
    if (event.key === "Enter" && !event.target.closest("button, a") && match) return () => this.pick(match.name, false);
    if (event.key.length === 1 && event.key !== " ") this.search.focus();
  }

  #choice({ name, key, examples = [] }) {
    const answer = button(
      { className: "answer", onclick: (event) => this.pick(name, event.detail > 0) },
      element("kbd", { ariaHidden: "true" }, key.toUpperCase()),
      element("span", { className: "name" }, ...breakable(name)),
    );
    const row = element("div", { className: "choice" }, answer);
    if (examples.length) {
      const title = `Examples of ${name}`;
      const pictures = examples.map((src) => element("img", { alt: "", loading: "lazy", src }));
      row.append(button({ className: "examples", title, ariaLabel: title, onclick: () => enlarge(title, examples) }, ...pictures));
    }
    return { name, key, row, plain: plain(name) };
  }

  #filter() {
    const query = plain(this.search.value);
    const fits = (each) => query.split(" ").every((word) => each.plain.includes(word));
    const isRecent = (each) => this.searches && !query && this.#recent.includes(each.name);
    const rank = (each) => (isRecent(each) || each.plain === query ? 0 : each.plain.startsWith(query) ? 1 : 2);
    const ranked = (choices) => choices.filter(fits).sort((a, b) => rank(a) - rank(b));
    const list = this.root.querySelector(".classes");
    for (const each of this.#classes) each.row.classList.toggle("recent", isRecent(each));
    const rows = ranked(this.#classes).map(({ row }) => row);
    // Moving a button would take the focus from it.
    if (rows.length !== list.children.length || rows.some((row, at) => row !== list.children[at])) list.replaceChildren(...rows);
    list.scrollTop = 0;
    this.#matches = ranked([...this.#classes, ...(query ? this.#others : [])]);
    this.root.querySelector(".no-match").hidden = this.#matches.length > 0;
    this.#choose(query ? 0 : -1);
  }

  #choose(index) {
    this.#chosen = index;
    for (const each of [...this.#classes, ...this.#others]) each.row.classList.toggle("first", each === this.#matches[index]);
    this.#matches[index]?.row.scrollIntoView({ block: "nearest" });
  }
}
