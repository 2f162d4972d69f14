// One image at a time, with undo, redo and the list of answers. A store keeps the answers:
//   answers      a Map from an image's id to {image, label}, the oldest first
//   done         how many labels there are besides those
//   next()       the image to label now, as {id, name, src}, if there is one
//   set(image, label)   keeps an answer, or with null takes it back; a promise of whether it did
//   ending()     what to say when no image is left
const GOALS = [20, 50, 100, 200];
const CANT_TELL = "can't tell";
const GLANCE = 300; // Milliseconds. A second tap within them was meant for the image before.

class Labeller {
  #done = [];
  #undone = [];
  #image;
  #revisits = false;
  #shownAt = -Infinity;
  #isBusy = false;

  constructor(store, commands = {}) {
    this.store = store;
    this.picker = new Picker(byId("answers"), (name, byPointer) => this.#give(name, byPointer));
    this.#done = [...store.answers.values()].map(({ image, label }) => ({ image, before: null, after: label }));
    const own = {
      u: () => this.#undo(),
      r: () => this.#redo(),
      a: () => this.#list(),
      z: () => this.#image && enlarge(this.#image.name, [this.#image.full ?? this.#image.src]),
    };
    for (const [id, key] of Object.entries({ undo: "u", redo: "r", list: "a", enlarge: "z" })) {
      byId(id).onmousedown = (event) => event.preventDefault();
      byId(id).onclick = () => {
        byId(id).blur(); // Else the next Enter would do it again.
        own[key]();
      };
    }
    onKeys(document, (event) => {
      if (byId("labeller").hidden || document.querySelector("dialog[open]")) return null;
      if (event.ctrlKey || event.metaKey) {
        const edits = this.picker.search.value ? {} : { z: event.shiftKey ? own.r : own.u, y: own.r };
        return { ...commands, ...edits }[event.key.toLowerCase()];
      }
      if (event.key === "Backspace" && !this.picker.searches) return own.u;
      return this.picker.actionOf(event, { ...own, ...commands });
    });
  }

  offer(classes, others) {
    this.picker.offer(classes, others);
    this.skipped = others.some(({ name }) => name === CANT_TELL) ? CANT_TELL : null;
    document.body.classList.toggle("searches", this.picker.searches);
  }

  // The image stays until it has an answer, whatever else changes.
  show(note) {
    const { answers } = this.store;
    if (note !== undefined) byId("last").textContent = note;
    if (!this.#image || (!this.#revisits && answers.has(this.#image.id))) this.#turnTo(this.store.next());
    const total = this.#total();
    const goal = this.#image && GOALS.find((count) => count > total);
    byId("progress").textContent = counted(total, "label") + (goal ? ` · next goal ${goal}` : "");
    byId("bar").style.width = `${goal ? (100 * total) / goal : 100}%`;
    byId("undo").disabled = !this.#done.length;
    byId("redo").disabled = !this.#undone.length;
    byId("list").disabled = !answers.size;
    if (!this.#image) this.store.ending().forEach((text, at) => (byId("end").children[at].textContent = text));
  }

  // Undo and redo must not bring back a class's old name.
  forget() {
    this.#done = [];
    this.#undone = [];
  }

  #total() {
    return this.store.done + [...this.store.answers.values()].filter(({ label }) => label !== this.skipped).length;
  }

  #turnTo(image) {
    const { answers } = this.store;
    this.#image = image;
    this.#revisits = answers.has(image?.id);
    byId("enlarge").hidden = !image;
    byId("end").hidden = Boolean(image);
    byId("answers").disabled = !image;
    byId("name").textContent = image?.name ?? "";
    if (image) byId("picture").src = image.src;
    this.picker.reset([...answers.values()].map(({ label }) => label), answers.get(image?.id)?.label);
  }

  async #give(label, byPointer) {
    const isHasty = performance.now() - this.#shownAt < GLANCE && (byPointer || label === this.#done.at(-1)?.after);
    if (!this.#image || isHasty || !byId("picture").complete) return;
    const step = { image: this.#image, before: this.store.answers.get(this.#image.id)?.label ?? null, after: label };
    const before = this.#total();
    if (!(await this.#set(step.image, label))) return;
    this.#done.push(step);
    this.#undone = [];
    this.#turnTo(this.store.next());
    this.#shownAt = performance.now();
    const isEnough = before < GOALS[0] && this.#total() >= GOALS[0];
    this.show(isEnough ? "That is enough for a first result." : `Last: ${label}`);
  }

  async #undo() {
    const step = this.#done.at(-1);
    if (!step || !(await this.#set(step.image, step.before))) return;
    this.#undone.push(this.#done.pop());
    this.#turnTo(step.image);
    this.#shownAt = -Infinity;
    this.show(`Took back: ${step.after}`);
  }

  async #redo() {
    const step = this.#undone.at(-1);
    if (!step || !(await this.#set(step.image, step.after))) return;
    this.#done.push(this.#undone.pop());
    this.#turnTo(this.store.next());
    this.show(`Last: ${step.after}`);
  }

  async #set(image, label) {
    if (this.#isBusy) return false;
    this.#isBusy = true;
    return this.store.set(image, label).finally(() => (this.#isBusy = false));
  }

  #list() {
    const card = ({ image, label }) => {
      const onclick = () => {
        byId("given").close();
        this.#turnTo(image);
        this.show(`You said: ${label}. Answer again to go on.`);
      };
      const picture = element("img", { alt: "", loading: "lazy", src: image.small ?? image.src });
      return button({ className: "tile", onclick }, picture, element("b", {}, ...breakable(label)), element("small", {}, image.name));
    };
    if (!this.store.answers.size) return;
    byId("given-tiles").replaceChildren(...[...this.store.answers.values()].reverse().map(card));
    byId("given").showModal();
    byId("given-tiles").firstChild.focus();
  }
}
