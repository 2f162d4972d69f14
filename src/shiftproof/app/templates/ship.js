// The trade between errors, a new picture, and the downloads.
const COSTS = [1, 2, 3, 5, 10, 20, 50, 100];
const COVERAGES = [null, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99];
const nearest = (steps, value) => steps.findLastIndex((step, at) => !at || step <= value);
const chosenCost = () => COSTS[byId("cost").value];
const chosenCoverage = () => COVERAGES[byId("coverage").value];

function describeDecision(cost, coverage) {
  const usual = state.decision.isGuaranteed ? "As many as --max-error allows" : "Automatic";
  const texts = {
    cost: cost === 1 ? "is as bad as any other error" : `is as bad as ${cost} other errors`,
    coverage: coverage === null ? usual : `About ${percent(coverage)}`,
  };
  for (const [id, text] of Object.entries(texts)) byId(`${id}-text`).value = byId(id).ariaValueText = text;
}

function showDecision() {
  const { costs, coverage, isGuaranteed } = state.decision;
  const cost = new Map(costs).get(byId("costly").value) ?? 1;
  Object.assign(byId("cost"), { max: COSTS.length - 1, value: nearest(COSTS, cost) });
  Object.assign(byId("coverage"), { max: COVERAGES.length - 1, value: nearest(COVERAGES, coverage), disabled: isGuaranteed });
  describeDecision(cost, coverage);
}

function showTrade() {
  for (const part of byId("trade").querySelectorAll("[data-class]")) part.hidden = part.dataset.class !== byId("costly").value;
}

async function decide(body) {
  if (!(await change("decision", body))) showDecision();
}

byId("costly").onchange = () => {
  showDecision();
  showTrade();
};
byId("cost").oninput = byId("coverage").oninput = () => describeDecision(chosenCost(), chosenCoverage());
byId("cost").onchange = () => decide({ name: byId("costly").value, cost: chosenCost() });
byId("coverage").onchange = () => decide({ coverage: chosenCoverage() });

async function tryPicture(file) {
  if (!file) return;
  byId("tried").replaceChildren("Looking…");
  try {
    const { sentence, pictures } = await request(`try?name=${encodeURIComponent(file.name)}`, file);
    const shown = pictures.map((src) => element("img", { alt: "", src }));
    const open = button({ className: "pair", ariaLabel: "Enlarge", onclick: () => enlarge(file.name, pictures) }, ...shown);
    byId("tried").replaceChildren(element("p", {}, sentence), open);
  } catch (error) {
    byId("tried").replaceChildren(error.message);
  }
}

byId("upload").onchange = () => tryPicture(byId("upload").files[0]);
byId("drop").ondragover = (event) => event.preventDefault();
byId("drop").ondrop = (event) => {
  event.preventDefault();
  tryPicture(event.dataTransfer.files[0]);
};

for (const each of document.querySelectorAll("[data-ship]")) {
  each.onclick = async () => {
    if (document.querySelector("[data-ship].busy")) return;
    each.classList.add("busy");
    byId("shipped").textContent = "Saving. An export can take a minute, and you can go on labelling.";
    try {
      const { note } = await request(`files/${each.dataset.ship}`, {});
      element("a", { href: `files/${each.dataset.ship}`, download: each.dataset.ship }).click();
      byId("shipped").textContent = note;
    } catch (error) {
      byId("shipped").textContent = error.message;
    }
    each.classList.remove("busy");
  };
}

listeners.push((changed) => {
  if (changed("choices")) {
    const names = state.choices.classes.map(({ name }) => name);
    const chosen = [byId("costly").value, state.decision.costs[0]?.[0], names[0]].find((name) => names.includes(name));
    byId("costly").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
  if (changed("choices") || changed("decision")) showDecision();
  showTrade();
});
